// Simulated memory: host memory that is made when first touched, and may be shared until it is written.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <utility>

#include "hangfuzz/loop/buffer.hpp"

namespace hangfuzz::sim {

std::shared_ptr<detail::Memory> allocate_memory(std::size_t bytes, int device, bool shape_only);
// Gives the memory a block of its own, with the same contents.
void make_private(detail::Memory& memory);

inline const std::byte* readable(detail::Memory& memory) {
  if (memory.data == nullptr) [[unlikely]]
    make_private(memory);
  return memory.data;
}

inline std::byte* writable(detail::Memory& memory) {
  if (memory.data == nullptr || memory.copy_on_write) [[unlikely]]
    make_private(memory);
  return memory.data;
}

// memmove, without the call for the single numbers that most control flow moves.
inline void move_bytes(std::byte* destination, const std::byte* source, std::size_t bytes) {
  if (bytes == 4) {
    std::memmove(destination, source, 4);
  } else if (bytes == 8) {
    std::memmove(destination, source, 8);
  } else if (bytes != 0) {
    std::memmove(destination, source, bytes);
  }
}

// The part of a buffer that a queued operation holds on to. It has no memory if there are no values.
struct Region {
  std::shared_ptr<detail::Memory> memory{};
  std::size_t offset = 0;
  std::size_t bytes = 0;

  void assign(const Buffer* buffer) {
    if (buffer == nullptr || buffer->shape_only()) return;
    memory = buffer->shared_memory();
    offset = buffer->byte_offset();
    bytes = buffer->bytes();
  }
  explicit operator bool() const { return memory != nullptr; }
  [[nodiscard]] const std::byte* read() const {
    if (memory->fill) [[unlikely]]
      std::exchange(memory->fill, nullptr)();
    return readable(*memory) + offset;
  }
  [[nodiscard]] std::byte* write() const { return writable(*memory) + offset; }
};

}  // namespace hangfuzz::sim
