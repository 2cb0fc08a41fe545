// The rules for which calls pair, and whether paired calls agree.
#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

#include "hangfuzz/trace/call.hpp"

namespace hangfuzz {

// Calls pair exactly when their keys are equal.
struct PairingKey {
  int group = no_group;
  int communicator = 0;
  int source = no_rank;  // These three are set for point-to-point calls only.
  int destination = no_rank;
  int tag = 0;
  std::uint64_t sequence = 0;

  auto operator<=>(const PairingKey&) const = default;
};

constexpr PairingKey pairing_key(int rank, const Call& call) {
  PairingKey key{.group = call.group, .communicator = call.communicator, .sequence = call.sequence};
  if (is_point_to_point(call.op)) {
    key.source = call.op == Op::send ? rank : call.peer;
    key.destination = call.op == Op::send ? call.peer : rank;
    key.tag = call.tag;
  }
  return key;
}

// Whether a call has a count and a dtype to agree on.
constexpr bool moves_data(Op op) { return op < Op::barrier || is_point_to_point(op); }

enum class Difference : std::uint8_t { none, op, form, count, dtype, root, reduction };

// The first respect in which two paired calls disagree. Lines never count: ranks often reach one
// collective from different lines, and rightly so.
constexpr Difference difference(const Call& left, const Call& right) {
  const bool collective = is_collective(left.op);
  if (collective && left.op != right.op) return Difference::op;
  if (left.listed != right.listed) return Difference::form;
  if (left.count != right.count && left.count != any_count && right.count != any_count) {
    return Difference::count;
  }
  if (left.dtype != right.dtype) return Difference::dtype;
  if (collective && left.peer != right.peer) return Difference::root;
  if (left.reduction != right.reduction) return Difference::reduction;
  return Difference::none;
}

}  // namespace hangfuzz
