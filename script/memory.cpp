#include "hangfuzz/script/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <sstream>

namespace hangfuzz::script {
namespace {

constexpr std::int64_t mebibyte = std::int64_t{1} << 20U;

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* prefix;  // Of the statistics that include the cgroup's descendants.
};
constexpr CgroupFiles cgroup_v1{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
                                "total_"};
constexpr CgroupFiles cgroup_v2{"sys/fs/cgroup", "memory.max", "memory.current", ""};

// The number after `label` at the start of a line; with no label, the file's first.
std::optional<std::int64_t> number_in(const std::filesystem::path& file, const std::string& label = "") {
  std::ifstream lines{file};
  for (std::string line; std::getline(lines, line);) {
    std::int64_t number = 0;
    if (line.starts_with(label) && std::istringstream{line.substr(label.size())} >> number) return number;
  }
  return std::nullopt;
}

std::optional<MemoryRoom> room_in_cgroup(const std::filesystem::path& folder, const CgroupFiles& files,
                                         std::int64_t machine) {
  const auto limit = number_in(folder / files.limit);
  const auto usage = limit && *limit < machine ? number_in(folder / files.usage) : std::nullopt;
  if (!usage) return std::nullopt;
  MemoryRoom room{.limit = *limit, .left = *limit - *usage};
  for (const char* cache : {"inactive_file ", "active_file "}) {
    room.left += number_in(folder / "memory.stat", std::string{files.prefix} + cache).value_or(0);
  }
  return room;
}

}  // namespace

std::optional<MemoryRoom> memory_room(const std::filesystem::path& root) {
  const auto total = number_in(root / "proc/meminfo", "MemTotal:");
  const auto available = number_in(root / "proc/meminfo", "MemAvailable:");
  if (!total || !available) return std::nullopt;
  const MemoryRoom machine{.limit = *total * 1024, .left = *available * 1024};

  MemoryRoom least = machine;
  std::ifstream cgroups{root / "proc/self/cgroup"};
  for (std::string id, controllers, path; std::getline(cgroups, id, ':') &&
                                          std::getline(cgroups, controllers, ':') &&
                                          std::getline(cgroups, path);) {
    if (!controllers.empty() && controllers.find("memory") == std::string::npos) continue;
    const CgroupFiles& files = controllers.empty() ? cgroup_v2 : cgroup_v1;
    // Any ancestor may set the limit, and a container sees its own cgroup at the mount.
    for (auto below = std::filesystem::path{path}.relative_path();; below = below.parent_path()) {
      const auto room = room_in_cgroup(root / files.mount / below, files, machine.limit);
      if (room && room->left < least.left) least = *room;
      if (below.empty()) break;
    }
  }
  return least;
}

std::optional<std::string> memory_shortage() {
  using Clock = std::chrono::steady_clock;
  static Clock::time_point next_check;
  if (Clock::now() < next_check) return std::nullopt;
  const auto room = memory_room();
  const std::int64_t reserve = room ? std::clamp(room->limit / 8, 128 * mebibyte, 512 * mebibyte) : 0;
  if (room && room->left < reserve) {
    return fmt::format("memory is running out ({} of {} MiB are left)",
                       std::max<std::int64_t>(room->left, 0) / mebibyte, room->limit / mebibyte);
  }
  constexpr std::int64_t fastest_growth_per_millisecond = 16 * mebibyte;
  const std::int64_t safe = room ? (room->left - reserve) / fastest_growth_per_millisecond : 1000;
  next_check = Clock::now() + std::chrono::milliseconds{std::max<std::int64_t>(safe, 10)};
  return std::nullopt;
}

}  // namespace hangfuzz::script
