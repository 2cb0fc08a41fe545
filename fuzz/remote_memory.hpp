// The memory of a rank that is a process, while the engine that moves its values is in another.
//
// What the rank allocates is the engine's. What it views, such as a tensor, is lent: the two sides take
// turns, so copying it across at each turn is as good as sharing it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "hangfuzz/fuzz/packet.hpp"

namespace hangfuzz::fuzz {

// A Buffer, as it crosses over.
struct BufferName {
  const detail::Memory* memory = nullptr;  // In the rank's process.
  std::size_t bytes = 0;
  int device = host_device;
  bool shape_only = false;
  std::int64_t first = 0;
  std::int64_t count = 0;
  DType dtype = DType::f32;

  bool operator==(const BufferName&) const = default;
};

// The rank's side.
class MemoryLender {
 public:
  std::shared_ptr<detail::Memory> allocate(std::size_t bytes, int device, bool shape_only);
  // Call it before put_changes.
  BufferName name_of(const Buffer* buffer);
  void put_changes(Packet& request);
  void take_changes(Packet& reply);

 private:
  std::vector<const detail::Memory*> freed_;
  std::map<const detail::Memory*, std::shared_ptr<detail::Memory>> lent_;
};

// The engine's side.
class MemoryBorrower {
 public:
  explicit MemoryBorrower(detail::Driver& driver) : driver_(&driver) {}

  void take_changes(Packet& request);
  // Undefined for the name of no buffer.
  Buffer buffer(const BufferName& name);
  void put_changes(Packet& reply);

 private:
  using Memories = std::map<const detail::Memory*, std::shared_ptr<detail::Memory>>;

  detail::Driver* driver_;
  Memories allocated_;
  Memories borrowed_;
};

}  // namespace hangfuzz::fuzz
