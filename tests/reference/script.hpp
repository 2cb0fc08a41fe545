// A distributed program as plain data, so that the simulator and the brute-force checker can both judge it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "hangfuzz/trace/vocabulary.hpp"

namespace hangfuzz::reference {

inline constexpr int nobody = -1;

// What a rank asks of a group.
struct Message {
  Op op = Op::barrier;
  std::int64_t count = 0;  // Elements to or from one member.
  DType dtype = DType::u8;
  Reduction reduction = Reduction::none;
  int peer = nobody;                  // The root or the peer, as a global rank.
  std::vector<std::int64_t> gives{};  // An all_to_all's splits, if it has any.
  std::vector<std::int64_t> takes{};
};

// Holds if each of the rank's variables that it lists has the value given; or, negated, unless each has.
struct Guard {
  std::map<int, bool> terms{};
  bool negated = false;

  [[nodiscard]] bool holds(const std::set<int>& set) const {
    return negated != std::ranges::all_of(
                          terms, [&](const auto& term) { return set.contains(term.first) == term.second; });
  }
};

struct Action {
  enum class Kind : std::uint8_t {
    call,         // messages[0] on `group`. Its handle goes into `slot`.
    batch,        // All `messages` on `group`, asynchronously. Likewise.
    wait,         // Work::wait on `slot`.
    finish,       // Work::synchronize on `slot`.
    read,         // The host waits for the current stream.
    synchronize,  // The host waits for all streams.
    join,         // new_group for `group`.
    split,        // `group` is split, and this rank gets the group `slot`.
    ask_local,    // The variable `slot` is set if the variation point `key` fires on this rank,
    ask_shared,   // or on all ranks.
    look,         // The variable `slot` is set if the store has `key`.
    publish,      // Sets `key`.
    await,        // Blocks until `key` is set.
  };

  Kind kind = Kind::call;
  int group = 0;
  std::vector<Message> messages{};
  bool async = false;
  int slot = nobody;
  std::string key{};
  Guard guard{};

  [[nodiscard]] bool communicates() const { return kind == Kind::call || kind == Kind::batch; }
};

struct Script {
  Backend backend = Backend::nccl;
  std::vector<std::vector<int>> groups{};  // Their members. The first is the world.
  std::vector<std::vector<Action>> ranks{};
};

std::string describe(const Script& script);

}  // namespace hangfuzz::reference
