// Which members of a meeting can finish before all have come.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hangfuzz/sim/operation.hpp"

namespace hangfuzz::sim {

constexpr bool can_finish_early(Op op) {
  return op == Op::send || op == Op::broadcast || op == Op::gather || op == Op::scatter;
}

enum class EarlyFinish : std::uint8_t {
  no,
  exchanged,  // All that it sends to or receives from have come.
  buffered,   // It only sends, and its data waits in the connection's buffer.
};

// For a member that has started. `buffering` says whether the meeting's data fits the buffer.
EarlyFinish early_finish(const Meeting& meeting, int member, bool buffering);

// How much of the connection's buffer the meeting's data would take.
std::size_t slots_needed(const Meeting& meeting);

}  // namespace hangfuzz::sim
