#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "hangfuzz/real/recorder.hpp"

namespace hangfuzz::real {

// Which calls each of a rank's GPU streams still waits for. With it the record can say that a call has not
// even started, and which call a blocked host needs.
class StreamOrder {
 public:
  explicit StreamOrder(const Recorder& recorder) : recorder_(&recorder) {}

  // One communicator's calls run in order, whatever their streams. Returns what the call is behind.
  std::vector<CallIndex> enqueue(CallIndex call, const Communicator* communicator, std::uintptr_t stream) {
    std::vector<CallIndex> after = ahead_in(stream);
    const auto [last, is_first] = last_on_.try_emplace(communicator, call);
    if (!is_first) after.push_back(std::exchange(last->second, call));
    return after;
  }

  // From here on the stream waits for the call, and so for all that it is behind.
  void wait(std::uintptr_t stream, CallIndex call, const std::vector<CallIndex>& implied = {}) {
    std::vector<CallIndex>& ahead = ahead_[stream];
    std::erase_if(ahead,
                  [&](CallIndex other) { return other == call || std::ranges::count(implied, other) > 0; });
    ahead.push_back(call);
  }

  const std::vector<CallIndex>& ahead_in(std::uintptr_t stream) {
    std::vector<CallIndex>& ahead = ahead_[stream];
    recorder_->drop_completed(ahead);
    return ahead;
  }

 private:
  const Recorder* recorder_;
  std::map<std::uintptr_t, std::vector<CallIndex>> ahead_;
  std::map<const Communicator*, CallIndex> last_on_;
};

}  // namespace hangfuzz::real
