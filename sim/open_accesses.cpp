#include "hangfuzz/sim/open_accesses.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::sim {
namespace {

using detail::Access;

bool overlaps(const Region& region, const Buffer& buffer) {
  const detail::Memory& memory = buffer.memory();
  std::uintptr_t left = region.offset;
  std::uintptr_t right = buffer.byte_offset();
  // Each view of a tensor is a Memory of its own.
  if (memory.borrowed && region.memory->borrowed) {
    left += reinterpret_cast<std::uintptr_t>(region.memory->data);
    right += reinterpret_cast<std::uintptr_t>(memory.data);
  } else if (&memory != region.memory.get()) {
    return false;
  }
  return std::max(left, right) < std::min(left + region.bytes, right + buffer.bytes());
}

}  // namespace

bool OpenAccesses::Open::is_over_at(Ticket place) const {
  return std::ranges::any_of(std::span{over_at}.first(streams), [&](Ticket over) {
    return over.queue == place.queue && over.position <= place.position;
  });
}

void OpenAccesses::check(const Use& use, int stream) const {
  for (const Open& earlier : open_) {
    if (earlier.access == Access::read && use.access == Access::read) continue;
    if (!overlaps(earlier.region, *use.buffer)) continue;
    if (earlier.is_over_at({stream, std::numeric_limits<std::uint64_t>::max()})) continue;
    const bool is_call = earlier.op != Op::absent;
    throw RankError{
        fmt::format("it {} memory that the {} at {} may still be {}: first wait for {}",
                    use.access == Access::read ? "reads" : "writes",
                    is_call ? name_of(earlier.op) : "work on another stream", to_string(earlier.site),
                    earlier.access == Access::read ? "reading" : "writing",
                    is_call ? "that call, or for an event behind it" : "an event behind that work"),
        *use.site};
  }
}

void OpenAccesses::add(const Use& use, Ticket end) {
  if (use.buffer->shape_only()) return;
  if (open_.size() == max_open) open_.erase(open_.begin(), open_.begin() + max_open / 2);
  open_.push_back({{}, use.access, use.op, *use.site, {end}, 1});
  open_.back().region.assign(use.buffer);
}

void OpenAccesses::order(Ticket from, Ticket awaited) {
  for (Open& open : open_) {
    if (open.is_over_at(awaited) && !open.is_over_at(from)) open.over_at[open.streams++] = from;
  }
  std::erase_if(open_, [](const Open& open) { return open.streams == max_streams; });
}

void OpenAccesses::close(Ticket awaited) {
  std::erase_if(open_, [&](const Open& open) { return open.is_over_at(awaited); });
}

}  // namespace hangfuzz::sim
