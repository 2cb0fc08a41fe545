#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/sim/first_uses.hpp"
#include "hangfuzz/sim/groups.hpp"
#include "hangfuzz/sim/launching.hpp"
#include "hangfuzz/sim/open_accesses.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/record.hpp"

namespace hangfuzz::sim {

struct Engine;

// One rank's host. It is defined in the files rank_*.cpp.
class SimulatedRank final : public detail::Simulation {
 public:
  using Ticket = detail::Ticket;

  explicit SimulatedRank(Engine& engine) : engine_(&engine) {}

  // For the engine.
  void reset(const detail::Placement& placement);
  void run() noexcept;
  [[nodiscard]] HostState state() const { return state_; }
  [[nodiscard]] bool is_settling() const { return settling_; }
  [[nodiscard]] std::optional<double> store_deadline() const { return store_deadline_; }
  [[nodiscard]] bool handled_a_fault() const { return handled_a_fault_; }
  [[nodiscard]] const std::string& error() const { return error_; }
  [[nodiscard]] const std::string& exit_detail() const { return exit_detail_; }
  [[nodiscard]] const Site& exit_site() const { return exit_site_; }
  // The index of the first call of each step, if the front end marks them.
  [[nodiscard]] const std::vector<std::uint64_t>& step_starts() const { return step_starts_; }
  // Once the run has stopped: see leave_because_of.
  void count_leaving_as_error();
  [[nodiscard]] std::uint64_t calls() const { return calls_; }
  [[nodiscard]] std::uint64_t pattern() const { return pattern_; }
  [[nodiscard]] std::uint64_t visits_hash() const { return visits_hash_; }
  // Set if the host is held in the call, which is on no stream yet.
  [[nodiscard]] std::optional<Progress> progress_on_host(const Operation& operation) const;
  // The host's place and the window of calls, all marked as completed.
  [[nodiscard]] RankRecord record() const;

  [[nodiscard]] const detail::Placement& placement() const override { return placement_; }
  detail::Membership& world() override { return *members_.front(); }
  detail::Membership& join_group(const detail::GroupSpec& spec, const Site& site) override;
  detail::Membership* split(detail::Membership& parent, int color, int key, const Site& site) override;
  Ticket submit(const detail::Request& request, detail::Mode mode) override;
  Ticket submit_batch(std::span<const detail::Request> requests) override;
  void wait(Ticket ticket, const Site& site) override;
  void synchronize(Ticket ticket, const Site& site) override;
  void synchronize_device(int device, const Site& site) override;
  bool reached(Ticket ticket, const Site& site) override;
  std::shared_ptr<detail::Memory> allocate(std::size_t bytes, int device, bool shape_only) override;
  void read(const Buffer& buffer, std::byte* values, const Site& site) override;
  void write(const Buffer& buffer, const std::byte* values, const Site& site) override;
  void copy(const Buffer& source, const Buffer& destination, const Site& site) override;
  void access(const Buffer& buffer, detail::Access how, const Site& site) override;
  void blend(const detail::Blend& weights, const Buffer& source, const Buffer& destination,
             const Site& site) override;
  double now() override;
  void sleep(double seconds, const Site& site) override;
  void elapse(double seconds, const Site& site) override { sleep(seconds, site); }
  Value vary(const Point& point, const Offer& offer, const Site& site) override;
  void store_set(std::string_view key, std::string_view value) override;
  std::optional<std::string> store_get(std::string_view key, const Site& site) override;
  std::int64_t store_add(std::string_view key, std::int64_t amount) override;
  void store_wait(std::string_view key, const Site& site) override;
  void drain() override;
  void report_replica(detail::Replica replica) override;

  void select_stream(int device, std::int64_t stream) override;
  Ticket record_event(int device) override;
  void set_environment(const Environment& environment) override { launching_ = Launching::from(environment); }
  void stream_wait(int device, Ticket ticket) override;
  bool settle(Ticket ticket, const Site& site) override;
  [[nodiscard]] bool peek(Ticket ticket) const override;
  bool block(Ticket ticket, Op op, std::optional<double> patience, const Site& site) override;
  bool store_wait_for(std::string_view key, double patience, const Site& site) override;
  void wait_for_ever(const Site& site) override;
  bool store_erase(std::string_view key) override;
  [[nodiscard]] std::vector<std::string> store_keys() const override;
  void pause(const Site& site) override { sleep(0, site); }
  void race(const Site& site) override;
  void set_exit(const Site& site, std::string detail) override;
  [[nodiscard]] std::span<const Choice> planned() const override;
  void cut(std::string what, const Site& site) override;
  void cut_unless_awaited(std::string what, const Site& site) override;
  void begin_step() override { step_starts_.push_back(calls_); }
  void end_step(detail::StepEnd step) override;
  [[nodiscard]] std::uint64_t steps() const override { return steps_; }
  [[nodiscard]] std::optional<std::uint64_t> unvaried_steps() const override;
  [[nodiscard]] bool is_varied() const override;
  void leave_because_of(std::string error, const Site& site, std::string detail) override;
  void report(detail::Report report) override;

 private:
  // This rank's side of one communicator.
  struct Link {
    Communicator* communicator = nullptr;
    int stream = 0;  // For asynchronous calls. Made when first needed.
    Ticket last{};   // A communicator runs its calls one after another, whatever streams they are on.
    FirstUses first_uses{};
  };
  struct Member : detail::Membership {
    Member(SharedGroup& joined, int rank) : Membership(joined.info, rank), shared(&joined) {}
    SharedGroup* shared;
    std::vector<Link> links;         // By communicator number.
    std::map<int, Link> pair_links;  // By peer.
  };
  struct Gpu {
    int device;
    int current_stream;
    Ticket last_collective{};
    int launches = 0;  // Where launches keep their order: a stream that waits for all that they wait for.
  };
  // Where a host that is not running stands. It points into the host's own frames.
  struct Place {
    Op op = Op::absent;
    const Site* site = nullptr;
    const Call* call = nullptr;
    Ticket ticket{};
  };

  struct Leaving {
    std::string error;
    Site site;
    std::string detail;
    std::uint64_t calls;
  };

  Member& add_member(SharedGroup& group);
  Operation& begin_call(const Call& call, double timeout);
  void record_call(const Operation& operation);
  Operation& issue(const detail::Request& request, bool batched, Link*& link);
  Link& link_for(Member& member, const Call& call);
  void connect(SharedGroup& group, Communicator& communicator, const Operation& operation);
  void connect_on_first_use(Link& link, const detail::Membership& member, const Operation& operation);
  void await_member(const Operation& operation, int member, Progress progress);
  void hold_in(const Operation& operation, Progress progress);
  void start_in_order(Gpu& device, int stream);
  int launches_of(Gpu& device);
  int own_stream(Link& link, int device);
  int lane_for(const Operation& operation, int device);
  int idle_batch_stream();
  Ticket note_just_made(Ticket ticket);
  Ticket launch_on_gpu(Operation& operation, Link& link, detail::Mode mode);
  Ticket launch_on_host(Operation& operation, Link& link);
  void keep_pace(const Call& call);

  // Whether a use that the current stream orders could meet an open one, now or later.
  [[nodiscard]] bool may_race() const { return has_own_streams_ || !accesses_.empty(); }
  void note_use(const OpenAccesses::Use& use, Ticket end, bool stays_open);
  void note_call(const detail::Request& request, Ticket end, bool stays_open);
  void note_queued(const Buffer& source, const Buffer& destination, const Site& site);

  void order_behind(int stream, Ticket ticket);
  int create_stream(int device);
  Gpu& gpu(int device);
  bool await(const Place& place, std::optional<double> patience = {});
  bool await_key(std::string_view key, std::optional<double> patience, const Site& site);
  void suspend_at(const Place& place, HostState state, std::optional<double> patience);
  void await_current_stream(int device, Op op, const Site& site);
  [[nodiscard]] bool is_polling() const;
  void pace_polling(const Site& site);
  bool count_poll(bool succeeded);
  void crash(std::string error, const Site& site, RankError::About about);

  Engine* engine_;
  detail::Placement placement_;
  HostState state_ = HostState::running;
  bool settling_ = false;
  bool handled_a_fault_ = false;
  bool has_own_streams_ = false;
  Launching launching_;
  OpenAccesses accesses_;
  Place place_;
  std::uint64_t calls_ = 0;
  std::uint64_t calls_this_turn_ = 0;
  std::uint64_t next_delay_ = 0;
  std::uint64_t pattern_ = 0;
  std::uint64_t call_sum_ = 0;
  std::uint64_t visits_hash_ = 0;
  std::vector<Gpu> gpus_;
  std::vector<std::unique_ptr<Member>> members_;
  std::vector<int> streams_;
  std::vector<int> batch_streams_;
  std::vector<Ticket> just_made_;  // Asynchronous calls since the host last waited for anything.
  std::map<std::tuple<const Series*, Op>, int>
      lanes_;  // A stream for each direction of independent transfers.
  std::map<std::pair<int, std::int64_t>, int> user_streams_;
  const Operation* held_in_ = nullptr;
  Progress held_as_ = Progress::pending;
  std::optional<double> store_deadline_;
  int failed_polls_ = 0;  // In a row, with no call between them.
  std::uint64_t calls_at_last_poll_ = 0;
  std::uint64_t pause_offers_ = 0;
  Site last_race_ = Site::unknown();
  double clock_ticks_ = 0;
  Site exit_site_ = Site::unknown();
  std::string exit_detail_;
  std::string error_;
  std::optional<Leaving> leaving_;
  std::vector<std::uint64_t> step_starts_;
  std::uint64_t steps_ = 0;
  std::uint64_t call_sum_at_step_ = 0;
};

}  // namespace hangfuzz::sim
