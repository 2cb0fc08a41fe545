#include "hangfuzz/sim/early_finish.hpp"

#include <algorithm>
#include <bit>

#include "hangfuzz/sim/movement.hpp"

namespace hangfuzz::sim {
namespace {

bool has_started(const Meeting& meeting, std::size_t member) {
  const Operation* operation = meeting.members[member];
  return operation != nullptr && operation->started;
}

// Counted from the root, a member's parent is its number without the highest bit.
bool tree_neighbours_started(const Meeting& meeting, std::size_t member, std::size_t root) {
  const std::size_t size = meeting.members.size();
  const std::size_t place = (member + size - root) % size;
  const auto started = [&](std::size_t other) { return has_started(meeting, (other + root) % size); };
  for (std::size_t above = place; above != 0;) {
    above -= std::bit_floor(above);
    if (!started(above)) return false;
  }
  for (std::size_t step = std::bit_ceil(place + 1); place + step < size; step *= 2) {
    if (!started(place + step)) return false;
  }
  return true;
}

}  // namespace

EarlyFinish early_finish(const Meeting& meeting, int member, bool buffering) {
  const auto exchanged_if = [](bool condition) {
    return condition ? EarlyFinish::exchanged : EarlyFinish::no;
  };
  const EarlyFinish sends_only = buffering ? EarlyFinish::buffered : EarlyFinish::no;
  const Op op = meeting.members[member]->call.op;
  if (is_point_to_point(op)) return op == Op::send ? sends_only : EarlyFinish::no;

  const int root = root_of(meeting);
  const bool root_started = has_started(meeting, root);
  if (op == Op::gather) {
    if (member == root) return EarlyFinish::no;
    return root_started ? EarlyFinish::exchanged : sends_only;
  }
  if (op == Op::broadcast && meeting.series->rules->broadcasts_down_a_tree) {
    return exchanged_if(tree_neighbours_started(meeting, member, root));
  }
  if (member == root) return sends_only;
  // A broadcast's receivers pass it on round a ring, which they can do alone only into a buffer.
  return exchanged_if(root_started && (op == Op::scatter || buffering));
}

std::size_t slots_needed(const Meeting& meeting) {
  const Call& call = meeting.measure->call;
  const std::size_t bytes = static_cast<std::size_t>(call.count) * size_of(call.dtype);
  const std::size_t slot = meeting.series->rules->slot_bytes;
  return std::max<std::size_t>(1, (bytes + slot - 1) / slot);
}

}  // namespace hangfuzz::sim
