#include "hangfuzz/sim/movement.hpp"

#include <algorithm>

#include "hangfuzz/trace/splits.hpp"

namespace hangfuzz::sim {
namespace {

std::size_t piece_bytes(const Call& call) {
  return static_cast<std::size_t>(call.count) * size_of(call.dtype);
}

std::int64_t sent_to(const Operation& operation, std::size_t member) {
  return operation.splits.empty() ? operation.call.count : operation.splits[member];
}

std::int64_t expected_from(const Operation& operation, std::size_t member) {
  return operation.splits.empty() ? operation.call.count
                                  : operation.splits[operation.splits.size() / 2 + member];
}

}  // namespace

int root_of(const Meeting& meeting) { return meeting.series->group->index_of(meeting.measure->call.peer); }

bool check_splits(const Meeting& meeting) {
  const auto& members = meeting.members;
  if (std::ranges::all_of(members, [](const Operation* member) { return member->splits.empty(); }))
    return true;
  return splits_agree(
      members.size(), [&](std::size_t from, std::size_t to) { return sent_to(*members[from], to); },
      [&](std::size_t to, std::size_t from) { return expected_from(*members[to], from); },
      [&](std::size_t member) -> Call& { return members[member]->call; });
}

void Mover::transfer(const Region& source, std::size_t from, const Region& destination, std::size_t to,
                     std::size_t bytes) {
  if (!destination || bytes == 0) return;
  if (!source) {
    lacked_values_ = true;
    return;
  }
  std::byte* target = destination.write() + to;
  move_bytes(target, source.read() + from, bytes);
}

// False if there is nothing to compute.
bool Mover::has_inputs(const Meeting& meeting) {
  if (std::ranges::all_of(meeting.members, [](const Operation* member) { return bool{member->input}; }))
    return true;
  lacked_values_ |=
      std::ranges::any_of(meeting.members, [](const Operation* member) { return bool{member->output}; });
  return false;
}

void Mover::reduce(const Meeting& meeting) {
  if (!has_inputs(meeting)) return;
  const Call& call = meeting.measure->call;
  const auto& members = meeting.members;
  const std::size_t bytes = members.front()->input.bytes;
  const std::size_t count = bytes / size_of(call.dtype);
  if (scratch_.size() < bytes) scratch_.resize(bytes);
  std::byte* total = scratch_.data();
  move_bytes(total, members.front()->input.read(), bytes);
  for (std::size_t member = 1; member < members.size(); ++member) {
    detail::accumulate(call.reduction, call.dtype, total, members[member]->input.read(), count);
  }
  if (call.reduction == Reduction::avg)
    detail::divide(call.dtype, total, count, static_cast<int>(members.size()));

  const std::size_t piece = piece_bytes(call);
  if (call.op == Op::reduce) {
    if (const Region& output = members[root_of(meeting)]->output) move_bytes(output.write(), total, piece);
    return;
  }
  for (const Operation* member : members) {
    if (member->output) move_bytes(member->output.write(), total, piece);
    if (call.op == Op::reduce_scatter) total += piece;
  }
}

void Mover::gather(const Meeting& meeting) {
  const auto& members = meeting.members;
  const auto wants_values = [](const Operation* member) { return bool{member->output}; };
  if (std::ranges::none_of(members, wants_values) || !has_inputs(meeting)) return;
  const std::size_t piece = piece_bytes(meeting.measure->call);
  const auto result = allocate_memory(piece * members.size(), host_device, false);
  std::byte* gathered = writable(*result);
  for (std::size_t member = 0; member < members.size(); ++member) {
    move_bytes(gathered + member * piece, members[member]->input.read(), piece);
  }
  for (const Operation* member : members) {
    const Region& output = member->output;
    if (!output) continue;
    detail::Memory& memory = *output.memory;
    if (memory.borrowed || memory.bytes != output.bytes) {
      move_bytes(output.write(), gathered, output.bytes);
    } else {
      // A copy for each rank would grow with the square of their number.
      memory.data = gathered;
      memory.owner = result;
      memory.copy_on_write = true;
    }
  }
}

void Mover::exchange(const Meeting& meeting) {
  const auto& members = meeting.members;
  if (!has_inputs(meeting)) return;
  for (Operation* member : members) {
    if (member->input.memory == member->output.memory || member->input.memory->borrowed)
      detach_input(*member);
  }
  const std::size_t element = size_of(meeting.measure->call.dtype);
  std::vector<std::size_t> filled(members.size());
  for (const Operation* sender : members) {
    std::size_t taken = 0;
    for (std::size_t to = 0; to < members.size(); ++to) {
      const std::size_t bytes = static_cast<std::size_t>(sent_to(*sender, to)) * element;
      transfer(sender->input, taken, members[to]->output, filled[to], bytes);
      taken += bytes;
      filled[to] += bytes;
    }
  }
}

void Mover::deliver(const Meeting& meeting, int member) {
  const Call& call = meeting.measure->call;
  const std::size_t piece = piece_bytes(call);
  Region& output = meeting.members[member]->output;
  transfer(meeting.members[root_of(meeting)]->input, call.op == Op::scatter ? member * piece : 0, output, 0,
           piece);
  output.memory.reset();
}

void Mover::detach_input(Operation& operation) {
  Region& input = operation.input;
  if (!input) return;
  auto copy = allocate_memory(input.bytes, host_device, false);
  move_bytes(writable(*copy), input.read(), input.bytes);
  input = {.memory = std::move(copy), .offset = 0, .bytes = input.bytes};
}

void Mover::move_all(const Meeting& meeting) {
  const Call& call = meeting.measure->call;
  switch (call.op) {
    case Op::all_reduce:
    case Op::reduce:
    case Op::reduce_scatter:
      return reduce(meeting);
    case Op::all_gather:
    case Op::gather:
      return gather(meeting);
    case Op::all_to_all:
      return exchange(meeting);
    case Op::broadcast:
    case Op::scatter: {
      // The root comes last: its output may be a part of the input that the others still need.
      const int root = root_of(meeting);
      for (int member = 0; member < std::ssize(meeting.members); ++member) {
        if (member != root) deliver(meeting, member);
      }
      return deliver(meeting, root);
    }
    case Op::send:
    case Op::recv:
      return transfer(meeting.members[0]->input, 0, meeting.members[1]->output, 0, piece_bytes(call));
    default:
      return;
  }
}

}  // namespace hangfuzz::sim
