// One rank's bounded record of its calls. The rank writes it while its watchdog reads it.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "hangfuzz/real/link.hpp"
#include "hangfuzz/real/rank_report.hpp"
#include "hangfuzz/real/transport.hpp"

namespace hangfuzz::real {

inline constexpr double unlimited = std::numeric_limits<double>::infinity();

using CallIndex = std::uint64_t;

class Recorder {
 public:
  // Keeps every pending call, and the last `window` completed ones.
  explicit Recorder(std::size_t window) : window_(window) {}

  [[nodiscard]] double now() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // A call may stay pending for `patience` seconds. Its buffers live until it is complete.
  CallIndex begin(const detail::Request& request, Progress progress, double patience);
  void connected(CallIndex index);
  // `after` holds the calls that it is queued behind, in the order of its stream.
  void launched(CallIndex index, std::shared_ptr<Operation> operation, std::vector<CallIndex> after);
  void complete(CallIndex index);
  // Completes the calls that are done: all of them, or only the oldest up to one that is not.
  enum class Sweep : std::uint8_t { all, oldest };
  void sweep(Sweep extent);

  struct Pending {
    CallIndex index;
    Call call;
    std::shared_ptr<Operation> operation;
  };
  [[nodiscard]] std::optional<Pending> find_pending(CallIndex index) const;
  [[nodiscard]] std::vector<Pending> pending() const;
  void drop_completed(std::vector<CallIndex>& indices) const;

  // The host needs the first of `awaited` that is pending, and may stand here for `patience` seconds.
  void stand(HostState state, const Call& place, std::vector<CallIndex> awaited = {},
             double patience = unlimited);
  void run_on();

  struct Waiting {
    double longest = 0;           // Seconds, of the waits that have a limit.
    std::optional<Call> overdue;  // One that is past its limit.
  };
  [[nodiscard]] Waiting waiting() const;

  // For the parts of the report that are not about calls.
  void amend(const std::function<void(RankReport&)>& change);
  [[nodiscard]] RankReport report() const;

 private:
  struct Flight {
    Event event;
    double patience;
    Buffer input;
    Buffer output;
    std::shared_ptr<Operation> operation{};
    std::vector<CallIndex> after{};
  };

  void keep_splits(CallIndex index, const detail::Request& request);
  [[nodiscard]] std::optional<CallIndex> first_pending(const std::vector<CallIndex>& indices) const;

  std::size_t window_;
  Clock::time_point start_ = Clock::now();
  mutable std::mutex mutex_;
  RankReport report_{.record = {.state = HostState::running}};  // Without events.
  std::map<CallIndex, Flight> pending_;
  std::deque<Event> completed_;
  std::vector<CallIndex> awaited_;
  double standing_since_ = 0;
  double standing_patience_ = unlimited;
};

}  // namespace hangfuzz::real
