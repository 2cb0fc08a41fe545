#include "hangfuzz/sim/memory.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>

namespace hangfuzz::sim {
namespace {

struct SmallMemory : detail::Memory {
  alignas(8) std::array<std::byte, 64> contents{};
};

}  // namespace

std::shared_ptr<detail::Memory> allocate_memory(std::size_t bytes, int device, bool shape_only) {
  auto memory = std::make_shared<SmallMemory>();
  if (bytes <= memory->contents.size()) memory->data = memory->contents.data();
  memory->bytes = bytes;
  memory->device = device;
  memory->shape_only = shape_only;
  return memory;
}

void make_private(detail::Memory& memory) {
  // calloc leaves the pages of a large block untouched.
  std::shared_ptr<void> block{std::calloc(std::max<std::size_t>(memory.bytes, 1), 1), std::free};
  if (!block) throw std::bad_alloc{};
  if (memory.data != nullptr) std::memcpy(block.get(), memory.data, memory.bytes);
  memory.data = static_cast<std::byte*>(block.get());
  memory.owner = std::move(block);
  memory.copy_on_write = false;
}

}  // namespace hangfuzz::sim
