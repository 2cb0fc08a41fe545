#include "hangfuzz/loop/torch/user_lines.hpp"

#include <backtrace.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <mutex>
#include <unordered_map>

namespace hangfuzz::libtorch::detail {
namespace {

// The headers that are compiled into the user's code, and the adapter itself.
bool is_library_file(std::string_view file) {
  constexpr std::array marks{"/include/torch/",    "/include/ATen/",  "/include/c10/", "/include/c++/",
                             "/include/hangfuzz/", "/hangfuzz/loop/", "/loop/torch/"};
  return std::ranges::any_of(marks, [&](const char* mark) { return file.find(mark) != file.npos; });
}

void ignore_error(void* /*data*/, const char* /*message*/, int /*number*/) {}

backtrace_state* line_tables() {
  static backtrace_state* const state = backtrace_create_state(nullptr, 1, ignore_error, nullptr);
  return state;
}

// One address may stand for several lines, where functions were inlined.
const std::vector<Site>& lines_at(std::uintptr_t address) {
  static std::mutex mutex;
  static auto* const known = new std::unordered_map<std::uintptr_t, std::vector<Site>>;
  const std::scoped_lock lock{mutex};
  const auto [entry, is_new] = known->try_emplace(address);
  const auto add = [](void* lines, std::uintptr_t /*address*/, const char* file, int line,
                      const char* /*function*/) {
    if (file == nullptr || line <= 0) return 0;
    const std::string path = std::filesystem::path{file}.lexically_normal();
    if (!is_library_file(path)) static_cast<std::vector<Site>*>(lines)->emplace_back(intern(path), line);
    return 0;
  };
  if (is_new) backtrace_pcinfo(line_tables(), address, add, ignore_error, &entry->second);
  return entry->second;
}

std::vector<Site> innermost_lines(std::size_t enough) {
  struct Search {
    std::size_t enough;
    std::vector<Site> lines{};
  } search{enough};
  const auto add = [](void* data, std::uintptr_t address) {
    Search& so_far = *static_cast<Search*>(data);
    std::ranges::copy(lines_at(address), std::back_inserter(so_far.lines));
    return so_far.lines.size() >= so_far.enough ? 1 : 0;
  };
  backtrace_simple(line_tables(), 0, add, ignore_error, &search);
  return std::move(search.lines);
}

}  // namespace

std::vector<Site> user_lines() { return innermost_lines(SIZE_MAX); }

Site user_line() {
  const std::vector<Site> lines = innermost_lines(1);
  return lines.empty() ? Site::unknown() : lines.front();
}

}  // namespace hangfuzz::libtorch::detail
