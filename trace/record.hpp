// The record of a run: what the simulator, a real job's watchdog and a Flight Recorder dump all come down to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/trace/call.hpp"

namespace hangfuzz {

enum class Progress : std::uint8_t {
  completed,
  pending,
  connecting,  // Pending, and the host waits for the other members to create the communicator.
  first_use,   // Pending, and the host waits for its peers to make the call, in which NCCL connects them.
};

constexpr bool is_connecting(Progress progress) { return progress >= Progress::connecting; }

struct Event {
  Call call;
  std::uint64_t index = 0;  // From 0, among all of this rank's calls.
  double time = 0;          // When the host made the call, in seconds since the job began.
  Progress progress = Progress::pending;
  // For a call that is queued on the GPU behind another: that one's index.
  std::optional<std::uint64_t> behind{};
  double timeout = 0;  // In seconds, if it is not the group's.
};

enum class HostState : std::uint8_t {
  running,   // Busy in the user's code.
  blocked,   // Waiting at `place`.
  exiting,   // At the end of its program, with calls still pending.
  finished,  // Gone, without an error.
  crashed,   // Gone, with `error`.
  unknown,   // There is no record of this rank.
};

struct RankRecord {
  // The latest calls and every pending one, by rising index. Older calls may be missing.
  std::vector<Event> events{};
  HostState state = HostState::unknown;
  Call place{};  // Where the host stands: a call, or an op such as read, with its site.
  std::optional<std::uint64_t> awaits{};  // The index of the call that a blocked host needs next, if known.
  std::string error{};
};

struct GroupRecord {
  std::string name{};
  std::vector<int> members{};  // Global ranks, in the group's order.
  Backend backend = Backend::nccl;
  double timeout = 0;           // Seconds; 0 if unknown.
  Site site = Site::unknown();  // Where it was created.
  // Whether a member has looked for the others under `name`. Two groups that do so under one name collide.
  bool rendezvous = false;
};

struct Trace {
  std::vector<GroupRecord> groups{};
  std::vector<RankRecord> ranks{};  // Indexed by global rank.

  [[nodiscard]] double timeout_of(const Event& event) const {
    return event.timeout > 0 ? event.timeout : groups.at(event.call.group).timeout;
  }
};

}  // namespace hangfuzz
