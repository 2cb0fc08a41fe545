#include "hangfuzz/dumps/pickler.hpp"

#include <utility>

#include "hangfuzz/trace/printable.hpp"

namespace hangfuzz::dumps {

Pickler::Pickler() { put(Opcode::proto, 2, 1); }

Pickler& Pickler::put(Opcode opcode, std::uint64_t argument, std::size_t argument_bytes) {
  bytes_ += static_cast<char>(opcode);
  for (std::size_t i = 0; i < argument_bytes; ++i) bytes_ += static_cast<char>(argument >> (8 * i));
  return *this;
}

Pickler& Pickler::text(std::string_view value) {
  if (const auto known = memo_.find(value); known != memo_.end()) {
    const bool small = std::in_range<std::uint8_t>(known->second);
    return put(small ? Opcode::binget : Opcode::long_binget, known->second, small ? 1 : 4);
  }
  const std::string valid = printable(value);  // Python refuses to load invalid UTF-8.
  put(Opcode::binunicode, valid.size(), 4);
  bytes_ += valid;
  const auto slot = static_cast<std::uint32_t>(memo_.size());
  memo_.emplace(value, slot);
  return put(Opcode::long_binput, slot, 4);
}

Pickler& Pickler::integer(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  if (std::in_range<std::uint8_t>(value)) return put(Opcode::binint1, bits, 1);
  if (std::in_range<std::int32_t>(value)) return put(Opcode::binint, bits, 4);
  put(Opcode::long1, sizeof value, 1);
  for (std::size_t i = 0; i < sizeof value; ++i) bytes_ += static_cast<char>(bits >> (8 * i));
  return *this;
}

std::string Pickler::finish() && { return std::move(put(Opcode::stop).bytes_); }

}  // namespace hangfuzz::dumps
