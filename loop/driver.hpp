// Not public: the seam between a loop and whatever runs it. The simulator and the real back ends implement
// it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/loop/buffer.hpp"
#include "hangfuzz/loop/membership.hpp"
#include "hangfuzz/loop/report.hpp"
#include "hangfuzz/trace/choice.hpp"
#include "hangfuzz/trace/environment.hpp"

namespace hangfuzz::detail {

struct Placement {
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_size = 1;  // Ranks on this machine, each with a GPU.
  Backend backend = Backend::nccl;
};

// A call whose arguments have been checked.
//
//   op                         input                      output
//   all_reduce, broadcast      count                      count (may be the input)
//   reduce                     count                      count, at the root
//   all_gather; gather         count                      size * count; the same, at the root
//   reduce_scatter; scatter    size * count; at the root  count
//   all_to_all                 size * count, or splits    size * count, or splits (then count is any_count)
//   send; recv                 count; none                none; count
//   barrier                    none                       none (call.device may be host_device: "choose")
struct Request {
  Membership* membership = nullptr;
  Call call{};  // The driver fills in group, communicator and sequence, through Membership::number.
  const Buffer* input = nullptr;
  const Buffer* output = nullptr;
  std::span<const std::int64_t> input_splits{};  // Elements per member; both are set or neither.
  std::span<const std::int64_t> output_splits{};
  // These two are for scripts, and real ranks ignore them.
  double timeout = 0;          // If it is not the group's.
  bool meets_on_host = false;  // The host waits until all members have made the call.
};

enum class Mode : std::uint8_t { blocking, async };
enum class Access : std::uint8_t { read, write };

// A place in one of the rank's queues, reached when all before it is done. The default is always reached.
struct Ticket {
  int queue = 0;
  std::uint64_t position = 0;
};

// A value that may have to be the same on all members of a group when the job ends.
struct Replica {
  std::string name{};
  int group = no_group;  // no_group means every rank that reports this name.
  std::uint64_t digest = 0;
  Site site = Site::unknown();
  bool declared = true;  // If not, it must be equal only where the plain run left it equal.
  // For one that is not declared: digests of its values at earlier steps, and of the last step's calls.
  std::uint64_t history = 0;
  std::uint64_t last_calls = 0;
};

// What a script's rank did in a training step.
struct StepEnd {
  std::uint64_t branches = 0;  // Digests of those that it took, and of its parameters.
  std::uint64_t replicas = 0;
  std::uint64_t files = 0;  // A digest of the names of those that the run has made or changed.
  // The whole numbers that have changed in its variables, by a digest of their names.
  std::vector<std::pair<std::uint64_t, std::optional<std::int64_t>>> counters{};
  // The simulator fills these in.
  std::uint64_t calls_digest = 0;
  std::uint64_t calls = 0;  // Since the rank began.
  std::size_t choices = 0;  // That the run has applied.
};

// Thrown by a simulated rank: all ranks are unwound, and the loop begins again within the same run.
struct StartAgain {
  // The job is restarted, and the choices made so far stand. If not, the first attempt is forgotten.
  bool is_restart = false;
};

class Simulation;

// One per rank, called from that rank alone.
class Driver {
 public:
  virtual ~Driver() = default;

  [[nodiscard]] virtual const Placement& placement() const = 0;
  [[nodiscard]] virtual bool is_simulated() const { return false; }
  // Null unless this is the simulator's own driver.
  virtual Simulation* simulation() { return nullptr; }

  // Memberships live as long as the driver.
  virtual Membership& world() = 0;
  // Called by members only, and once per name. Under Gloo it blocks until all of them have called it.
  virtual Membership& join_group(const GroupSpec& spec, const Site& site) = 0;
  // A collective on the parent that blocks the host. Null for a negative color.
  virtual Membership* split(Membership& parent, int color, int key, const Site& site) = 0;

  // Mode::blocking is the call without async_op: under NCCL it is queued on the device's current stream and
  // only a barrier holds the host. So do the creation of a communicator and each first use of a connection.
  virtual Ticket submit(const Request& request, Mode mode) = 0;
  // Sends and recvs on one group and device that progress independently. Always asynchronous.
  virtual Ticket submit_batch(std::span<const Request> requests) = 0;
  // Work::wait. Under NCCL only the current stream waits; under Gloo the host does.
  virtual void wait(Ticket ticket, const Site& site) = 0;
  // These two block the host.
  virtual void synchronize(Ticket ticket, const Site& site) = 0;
  virtual void synchronize_device(int device, const Site& site) = 0;
  virtual bool reached(Ticket ticket, const Site& site) = 0;

  // The user's own streams. Stream 0 is each device's default.
  virtual void select_stream(int device, std::int64_t stream) = 0;
  // An event at the end of the device's current stream.
  virtual Ticket record_event(int device) = 0;
  // The current stream's cudaStream_t, where there are GPUs.
  virtual void* native_stream(int /*device*/) { return nullptr; }
  // Work that the driver does not see is queued on the current stream, and uses the buffer.
  virtual void access(const Buffer& /*buffer*/, Access /*how*/, const Site& /*site*/) {}
  // A simulated host waits where a real one runs on, so that code which computes at once has its values.
  // Returns false if only this host's running on can move the job.
  virtual bool settle(Ticket /*ticket*/, const Site& /*site*/) { return true; }

  // Zeroed. A back end without GPUs keeps the device as a label and uses host memory.
  virtual std::shared_ptr<Memory> allocate(std::size_t bytes, int device, bool shape_only) = 0;
  virtual void read(const Buffer& buffer, std::byte* values, const Site& site) = 0;
  virtual void write(const Buffer& buffer, const std::byte* values, const Site& site) = 0;
  virtual void copy(const Buffer& source, const Buffer& destination, const Site& site) = 0;
  // Queued like copy. The default goes through read and write, which is right wherever they do not block.
  virtual void blend(const Blend& weights, const Buffer& source, const Buffer& destination, const Site& site);

  // Seconds since the job began.
  virtual double now() = 0;
  virtual void sleep(double seconds, const Site& site) = 0;
  // The loop's own work would take this long here. Real ranks do that work, and so ignore this.
  virtual void elapse(double seconds, const Site& site) = 0;

  virtual Value vary(const Point& point, const Offer& offer, const Site& site) = 0;
  // The plan's choices. No other point gets a value but its real one.
  [[nodiscard]] virtual std::span<const Choice> planned() const = 0;
  // What offer_pause does. The default suits real ranks.
  virtual void race(const Site& site);
  // Real ranks have no use for these.
  virtual void report(Report /*report*/) {}

  // The job's key-value store. store_wait blocks until the key is set.
  virtual void store_set(std::string_view key, std::string_view value) = 0;
  virtual std::optional<std::string> store_get(std::string_view key, const Site& site) = 0;
  virtual std::int64_t store_add(std::string_view key, std::int64_t amount) = 0;
  virtual void store_wait(std::string_view key, const Site& site) = 0;

  // Called as the rank ends: it waits for its pending calls, then reports its replicated values.
  virtual void drain() = 0;
  virtual void report_replica(Replica replica) = 0;
};

// What only the simulator can do. A front end whose ranks are outside processes needs it.
class Simulation : public Driver {
 public:
  [[nodiscard]] bool is_simulated() const final { return true; }
  Simulation* simulation() final { return this; }

  // From now on the rank launches its kernels as these variables say, and not as the job's do.
  virtual void set_environment(const Environment& environment) = 0;
  virtual void stream_wait(int device, Ticket ticket) = 0;
  // As Driver::reached, but it never lets another rank run.
  [[nodiscard]] virtual bool peek(Ticket ticket) const = 0;
  // Blocks the host at `op` (read, write, wait or synchronize). With `patience` it gives up after that many
  // seconds and returns false.
  virtual bool block(Ticket ticket, Op op, std::optional<double> patience, const Site& site) = 0;
  virtual bool store_wait_for(std::string_view key, double patience, const Site& site) = 0;
  // The rank waits for something outside the job's calls, which can never come.
  virtual void wait_for_ever(const Site& site) = 0;
  virtual bool store_erase(std::string_view key) = 0;
  [[nodiscard]] virtual std::vector<std::string> store_keys() const = 0;

  // Lets every other rank run until it can go no further without this one, or sleeps.
  virtual void pause(const Site& site) = 0;
  // Where the rank's program ended, and text to show with its error if it fails.
  virtual void set_exit(const Site& site, std::string detail) = 0;
  // Stops this rank for good, and with it the clock. Calls that wait only for such ranks are no finding.
  // `what`, unless it is empty, is reported as LeftOut.
  virtual void cut(std::string what, const Site& site) = 0;
  // As cut, at the start of a step. It returns if another rank is left waiting and the calls so far do not
  // show why: the rank then makes that step, and is cut for good.
  virtual void cut_unless_awaited(std::string what, const Site& site) = 0;
  // Marks the start of a training step, in a run that may be cut.
  virtual void begin_step() = 0;
  // It does not return if the run has shown all that it can.
  virtual void end_step(StepEnd step) = 0;
  [[nodiscard]] virtual std::uint64_t steps() const = 0;
  // How many of its first steps are expected to be the plain run's. Nothing if no snapshot may be used.
  [[nodiscard]] virtual std::optional<std::uint64_t> unvaried_steps() const = 0;
  // Whether the run has applied a choice yet.
  [[nodiscard]] virtual bool is_varied() const = 0;
  // The rank tears down its groups because of an injected error. Unless it makes another call, it has stopped
  // with that error, whatever its exit status.
  virtual void leave_because_of(std::string error, const Site& site, std::string detail) = 0;
};

}  // namespace hangfuzz::detail
