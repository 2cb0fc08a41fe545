// Notices that memory is about to run out, so that a job can be stopped before the kernel picks a victim.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace hangfuzz::script {

struct MemoryRoom {
  std::int64_t limit = 0;  // In bytes.
  std::int64_t left = 0;   // What is free, or is only a cache of files.
};

// That of the machine or of one of this process's cgroups, whichever has the least left.
std::optional<MemoryRoom> memory_room(const std::filesystem::path& root = "/");

// Says how short memory is, if it is. It is cheap enough to ask at every message.
std::optional<std::string> memory_shortage();

// How often to ask: a process fills the reserve in no less than twice this time.
inline constexpr double memory_check_seconds = 0.05;

inline constexpr const char* how_to_shrink =
    "Give --shrink-model, which builds a Transformers model small and makes other large tensors shape-only. "
    "If that is not enough, lower --shape-only, or use fewer ranks, fewer --jobs or less data";

}  // namespace hangfuzz::script
