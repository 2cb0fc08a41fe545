#include "hangfuzz/fuzz/remote_memory.hpp"

#include <algorithm>

namespace hangfuzz::fuzz {
namespace {

using detail::Memory;

struct Loan {
  const Memory* memory = nullptr;
  std::uintptr_t address = 0;
  std::size_t bytes = 0;
  int device = host_device;
};

// Places for loans, sorted by address, in one block: those that overlap in the rank do so here. The last
// number is the block's size.
std::vector<std::size_t> lay_out(const std::vector<Loan>& loans) {
  constexpr std::size_t alignment = alignof(std::max_align_t);
  std::vector<std::size_t> places;
  std::uintptr_t end_there = 0;
  std::size_t end_here = 0;
  for (const Loan& loan : loans) {
    if (loan.address > end_there) {
      end_here += (loan.address - end_here) % alignment;
      end_there = loan.address;
    }
    places.push_back(end_here - (end_there - loan.address));
    end_there = std::max(end_there, loan.address + loan.bytes);
    end_here = std::max(end_here, places.back() + loan.bytes);
  }
  places.push_back(end_here);
  return places;
}

}  // namespace

std::shared_ptr<Memory> MemoryLender::allocate(std::size_t bytes, int device, bool shape_only) {
  return {new Memory{.bytes = bytes, .device = device, .shape_only = shape_only},
          [this](const Memory* memory) {
            freed_.push_back(memory);
            delete memory;
          }};
}

BufferName MemoryLender::name_of(const Buffer* buffer) {
  if (buffer == nullptr) return {};
  const Memory& memory = buffer->memory();
  if (memory.borrowed) lent_.emplace(&memory, buffer->shared_memory());
  return {.memory = &memory,
          .bytes = memory.bytes,
          .device = memory.device,
          .shape_only = memory.shape_only,
          .first = static_cast<std::int64_t>(buffer->byte_offset() / size_of(buffer->dtype())),
          .count = buffer->count(),
          .dtype = buffer->dtype()};
}

void MemoryLender::put_changes(Packet& request) {
  std::vector<Loan> loans;
  for (const auto& [name, memory] : lent_)
    loans.push_back({name, reinterpret_cast<std::uintptr_t>(memory->data), memory->bytes, memory->device});
  std::ranges::sort(loans, {}, &Loan::address);
  request.put(std::exchange(freed_, {}), loans);
  for (const Loan& loan : loans) request.put_bytes(loan.memory->data, loan.bytes);
}

void MemoryLender::take_changes(Packet& reply) {
  // Both sides keep them in the order of their names.
  for (auto loan = lent_.begin(); loan != lent_.end();) {
    const Memory& memory = *loan->second;
    const char* contents = reply.take_bytes(memory.bytes);
    // An input may be memory that cannot be written.
    if (memory.bytes != 0 && std::memcmp(memory.data, contents, memory.bytes) != 0)
      std::memcpy(memory.data, contents, memory.bytes);
    loan = reply.take<bool>() ? std::next(loan) : lent_.erase(loan);
  }
}

void MemoryBorrower::take_changes(Packet& request) {
  for (const Memory* freed : request.take<std::vector<const Memory*>>()) allocated_.erase(freed);
  const auto loans = request.take<std::vector<Loan>>();
  if (loans.empty()) return;
  const std::vector<std::size_t> places = lay_out(loans);
  const auto block = std::make_shared<std::vector<std::byte>>(places.back() + 1);
  for (std::size_t at = 0; at < loans.size(); ++at) {
    const Loan& loan = loans[at];
    std::shared_ptr<Memory>& memory = borrowed_[loan.memory];
    if (!memory) memory = std::make_shared<Memory>();
    *memory = {.data = &(*block)[places[at]],
               .owner = block,
               .bytes = loan.bytes,
               .device = loan.device,
               .borrowed = true};
    std::memcpy(memory->data, request.take_bytes(loan.bytes), loan.bytes);
  }
}

Buffer MemoryBorrower::buffer(const BufferName& name) {
  if (name.memory == nullptr) return {};
  const auto loan = borrowed_.find(name.memory);
  std::shared_ptr<Memory>& memory = loan != borrowed_.end() ? loan->second : allocated_[name.memory];
  if (!memory) memory = driver_->allocate(name.bytes, name.device, name.shape_only);
  return Buffer{*driver_, memory, name.first + name.count, name.dtype}.slice(name.first, name.count);
}

void MemoryBorrower::put_changes(Packet& reply) {
  for (auto loan = borrowed_.begin(); loan != borrowed_.end();) {
    const bool still_needed = loan->second.use_count() > 1;
    reply.put_bytes(loan->second->data, loan->second->bytes);
    reply.put(still_needed);
    loan = still_needed ? std::next(loan) : borrowed_.erase(loan);
  }
}

}  // namespace hangfuzz::fuzz
