#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace hangfuzz::sim {

struct Stack {
  std::byte* bottom = nullptr;
  std::size_t size = 0;
  std::byte* slab = nullptr;  // The start of the mapping that it is in.
  bool guarded = false;

  // For a stack without a guard: whether the memory just below it is still untouched.
  [[nodiscard]] bool intact() const;
  [[nodiscard]] bool is_overflow(const void* faulting_address) const;
};

// Stacks cut from a few large mappings, each above a guard. They are freed together.
class StackArena {
 public:
  explicit StackArena(std::size_t stack_size) : stack_size_(stack_size) {}
  StackArena(const StackArena&) = delete;
  StackArena& operator=(const StackArena&) = delete;
  ~StackArena();

  [[nodiscard]] std::size_t stack_size() const { return stack_size_; }
  Stack take();

 private:
  void map_slab();

  std::size_t stack_size_;
  std::vector<std::pair<std::byte*, std::size_t>> slabs_;
  std::byte* next_ = nullptr;
  std::size_t left_in_slab_ = 0;
  std::size_t taken_ = 0;
};

}  // namespace hangfuzz::sim
