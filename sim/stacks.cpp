#include "hangfuzz/sim/stacks.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::sim {
namespace {

// An odd number of pages from one stack to the next spreads them over all the sets of the TLB.
const std::size_t guard_size = (std::size_t{64} << 10U) + getpagesize();
// MADV_GUARD_INSTALL, from Linux 6.13: a guard that does not split the mapping.
constexpr int install_guard = 102;
// Before it, each guard costs two of the 65,530 mappings that Linux allows by default.
constexpr std::size_t max_protected_stacks = 16'384;
// The tops of the stacks are hot, and would share a few cache sets if all had one page offset. Each top keeps
// over half of its page, so that a shallow loop needs one entry of the TLB.
constexpr std::size_t colour_step = 448;
constexpr std::size_t colours = 5;

}  // namespace

bool Stack::intact() const {
  constexpr std::size_t checked = 1024;
  return guarded ||
         std::all_of(bottom - checked, bottom, [](std::byte value) { return value == std::byte{0}; });
}

bool Stack::is_overflow(const void* faulting_address) const {
  return std::less_equal<const void*>{}(slab, faulting_address) &&
         std::less<const void*>{}(faulting_address, bottom);
}

StackArena::~StackArena() {
  for (const auto& [start, bytes] : slabs_) munmap(start, bytes);
}

void StackArena::map_slab() {
  left_in_slab_ = std::clamp<std::size_t>(taken_, 8, 512);
  const std::size_t bytes = left_in_slab_ * (guard_size + stack_size_);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (start == MAP_FAILED) {
    left_in_slab_ = 0;
    throw BadInput{"there is no address space for the stacks of more than " + std::to_string(taken_) +
                   " ranks"};
  }
  madvise(start, bytes, MADV_NOHUGEPAGE);
  next_ = static_cast<std::byte*>(start);
  slabs_.emplace_back(next_, bytes);
}

Stack StackArena::take() {
  if (left_in_slab_ == 0) map_slab();
  Stack stack{.bottom = next_ + guard_size,
              .size = stack_size_ - (taken_ % colours) * colour_step,
              .slab = slabs_.back().first};
  // Each slab's lowest stack always gets a guard, so that endless recursion ends there at the latest.
  const bool may_protect = taken_ < max_protected_stacks || next_ == stack.slab;
  stack.guarded = madvise(next_, guard_size, install_guard) == 0 ||
                  (may_protect && mprotect(next_, guard_size, PROT_NONE) == 0);
  next_ += guard_size + stack_size_;
  --left_in_slab_;
  ++taken_;
  return stack;
}

}  // namespace hangfuzz::sim
