#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/real/injector.hpp"
#include "hangfuzz/real/stream_order.hpp"
#include "hangfuzz/real/watchdog.hpp"

namespace hangfuzz::real {

// A rank that is a process. It numbers and records each call as the simulator does, creates communicators
// when Membership says so, and leaves the bytes to a transport.
class RealDriver final : public detail::Driver {
 public:
  struct Parts {
    Transport& transport;
    Recorder& recorder;
    Watchdog& watchdog;
    Injector& injector;
  };

  RealDriver(const detail::Placement& placement, Parts parts, std::optional<double> timeout);

  [[nodiscard]] const detail::Placement& placement() const override { return placement_; }
  detail::Membership& world() override { return groups_.front().membership; }
  detail::Membership& join_group(const detail::GroupSpec& spec, const Site& site) override;
  detail::Membership* split(detail::Membership& parent, int color, int key, const Site& site) override;

  detail::Ticket submit(const detail::Request& request, detail::Mode mode) override;
  detail::Ticket submit_batch(std::span<const detail::Request> requests) override;
  void wait(detail::Ticket ticket, const Site& site) override;
  void synchronize(detail::Ticket ticket, const Site& site) override;
  void synchronize_device(int device, const Site& site) override;
  bool reached(detail::Ticket ticket, const Site& site) override;

  void select_stream(int device, std::int64_t stream) override { transport_->select_stream(device, stream); }
  detail::Ticket record_event(int device) override;
  void* native_stream(int device) override { return transport_->native_stream(device); }

  std::shared_ptr<detail::Memory> allocate(std::size_t bytes, int device, bool shape_only) override;
  void read(const Buffer& buffer, std::byte* values, const Site& site) override;
  void write(const Buffer& buffer, const std::byte* values, const Site& site) override;
  void copy(const Buffer& source, const Buffer& destination, const Site& site) override;
  void blend(const detail::Blend& weights, const Buffer& source, const Buffer& destination,
             const Site& site) override;

  double now() override { return injector_->now(); }
  void sleep(double seconds, const Site& /*site*/) override { injector_->sleep(seconds); }
  void elapse(double seconds, const Site& /*site*/) override { injector_->elapse(seconds); }
  Value vary(const Point& point, const Offer& offer, const Site& site) override {
    return injector_->vary(point, offer, site);
  }
  [[nodiscard]] std::span<const Choice> planned() const override { return injector_->choices(); }

  void store_set(std::string_view key, std::string_view value) override;
  std::optional<std::string> store_get(std::string_view key, const Site& site) override;
  std::int64_t store_add(std::string_view key, std::int64_t amount) override;
  void store_wait(std::string_view key, const Site& site) override;

  void drain() override;
  void report_replica(detail::Replica replica) override;

 private:
  struct JoinedGroup {
    JoinedGroup(int id, detail::GroupSpec spec, int rank, double seconds)
        : info(id, std::move(spec)), membership(info, rank), patience(seconds) {}

    detail::GroupInfo info;
    detail::Membership membership;
    double patience;
    // By Call::communicator, and for pair_communicator by the peer too.
    std::map<std::pair<int, int>, std::unique_ptr<Communicator>> communicators;
  };

  struct RecordedEvent {
    std::shared_ptr<Operation> end;
    int device;
    std::vector<CallIndex> behind;
  };

  // Null if the ticket is no event's, or its event has been reached.
  [[nodiscard]] const RecordedEvent* event_of(detail::Ticket ticket) const;
  JoinedGroup& add_group(const detail::GroupSpec& spec, const Site& site);
  CallIndex begin(detail::Request& request, bool batched);
  void connect(JoinedGroup& group, const Call& call, CallIndex index);
  static Communicator& communicator_for(JoinedGroup& group, const Call& call);
  detail::Ticket launch(std::span<detail::Request> requests, detail::Mode mode, bool batched);
  void block_on(CallIndex index, std::optional<Call> place, HostState state = HostState::blocked);
  void copy_with_host(void* to, const void* from, const Buffer& buffer, const Call& place);
  std::optional<std::uintptr_t> stream_of(int device);
  // Runs `action` while the record says that the host stands at `place`.
  template <class Action>
  void standing(const Call& place, std::vector<CallIndex> awaited, double patience, Action action,
                HostState state = HostState::blocked);

  detail::Placement placement_;
  Transport* transport_;
  Recorder* recorder_;
  Watchdog* watchdog_;
  Injector* injector_;
  std::optional<double> timeout_;
  std::deque<JoinedGroup> groups_;
  StreamOrder order_;
  std::map<std::uint64_t, RecordedEvent> events_;
  std::uint64_t events_recorded_ = 0;
};

}  // namespace hangfuzz::real
