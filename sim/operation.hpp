// The engine's working objects: queued operations, and the meetings at which calls pair.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/sim/memory.hpp"
#include "hangfuzz/sim/rules.hpp"

namespace hangfuzz::sim {

struct Meeting;

// What a stream queues. A host runs far ahead of its GPU, so each kind holds only what it needs.
struct StreamEntry {
  enum class Kind : std::uint8_t { call, copy, blend, wait };

  StreamEntry* next = nullptr;
  Kind kind = Kind::call;
  bool live = false;
};

// A call.
struct Operation : StreamEntry {
  bool started = false;   // It has reached the front of its stream.
  bool finished = false;  // It has left its stream. Its meeting keeps it until the others have too.
  bool buffered = false;  // It finished before its data was taken.
  int rank = 0;
  int stream = 0;
  Meeting* meeting = nullptr;
  Region input;
  Region output;
  std::uint64_t index = 0;
  double time = 0;
  double timeout = 0;  // If it is not the group's.
  Call call;
  std::vector<std::int64_t> splits;  // An uneven all_to_all's: those of the input, then of the output.

  void clear() {
    started = finished = buffered = false;
    stream = 0;
    meeting = nullptr;
    input.memory.reset();
    output.memory.reset();
    splits.clear();
  }
};

// A copy or a blend.
struct Kernel : StreamEntry {
  DType dtype = DType::u8;
  Region input;
  Region output;
  detail::Blend weights;

  void clear() {
    input.memory.reset();
    output.memory.reset();
  }
};

// A wait for a place in another stream.
struct StreamWait : StreamEntry {
  detail::Ticket awaited;

  void clear() { awaited = {}; }
};

// Calls that pair by their order: a communicator's collectives, or the sends from one rank to another.
struct Series {
  const Rules* rules = nullptr;
  const detail::GroupInfo* group = nullptr;
  int members = 0;
  std::vector<Meeting*> open{};  // A ring, indexed by sequence. Null where a meeting is over.
  std::uint64_t oldest = 1;      // Meetings from `oldest` up to `next` may be open.
  std::uint64_t next = 1;
  std::size_t buffered_slots = 0;
};

// The calls with one sequence number in a series. Between two ranks, the sender is member 0.
struct Meeting {
  static constexpr int everyone = -1;

  bool live = false;
  bool disagrees = false;  // Then it never completes.
  bool may_finish_early = false;
  bool listed = false;  // In the matcher's list of those that may. It outlasts clear(), as the entry does.
  int made = 0;
  int started = 0;
  Series* series = nullptr;
  Operation* measure = nullptr;  // The call that the others are compared with.
  std::size_t buffered_slots = 0;
  std::vector<Operation*> members;  // In the group's order; null until that member calls.
  std::multimap<int, int> held;     // The ranks whose hosts wait for a member to call, by that member.

  [[nodiscard]] bool has(int member) const {
    return member == everyone ? made == std::ssize(members) : members[member] != nullptr;
  }

  void clear() {
    disagrees = may_finish_early = false;
    made = started = 0;
    buffered_slots = 0;
    held.clear();
    members.clear();
  }
};

}  // namespace hangfuzz::sim
