// Hashes that are the same in every process and on every machine, unlike std::hash.
#pragma once

#include <cstdint>
#include <string_view>

namespace hangfuzz {

constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL + 0x632be59bd9b4e019ULL;
  return hash ^ (hash >> 29U);
}

constexpr std::uint64_t hash_text(std::string_view text, std::uint64_t hash = 0) {
  for (const char byte : text) hash = mix(hash, static_cast<unsigned char>(byte));
  return mix(hash, text.size());
}

}  // namespace hangfuzz
