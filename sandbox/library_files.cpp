#include "hangfuzz/sandbox/library_files.hpp"

#include <algorithm>
#include <filesystem>

#include "hangfuzz/sandbox/overlay.hpp"
#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {

bool LibraryFiles::is_installed(const std::string& path) const {
  return std::ranges::any_of(installations_, [&](const auto& folder) { return is_below(path, folder); });
}

void LibraryFiles::take_from(const Overlay& overlay) {
  for (const Entry& entry : overlay.net_changes()) {
    if (is_bytecode(entry.path)) continue;
    const std::string place = directory_ + entry.path;
    std::filesystem::remove_all(place);
    roots_.erase(entry.path);
    if (!overlay.owns(entry.real)) continue;
    std::filesystem::create_directories(parent_of(place));
    if (entry.is_directory()) {
      std::filesystem::create_directory(place, entry.real);
    } else {
      std::filesystem::rename(entry.real, place);
    }
    if (std::ranges::none_of(roots_, [&](const auto& root) { return is_below(entry.path, root); }))
      roots_.insert(entry.path);
  }
}

void LibraryFiles::save_bytecode_from(const Overlay& overlay) const {
  for (const Entry& entry : overlay.net_changes()) {
    if (entry.type != S_IFREG || !entry.path.ends_with(".pyc") || !is_installed(entry.path)) continue;
    const std::string draft = entry.path + "." + std::to_string(getpid());
    std::error_code error;
    std::filesystem::create_directories(parent_of(entry.path), error);
    if (std::filesystem::copy_file(entry.real, draft, error))
      std::filesystem::rename(draft, entry.path, error);
    if (error) unlink(draft.c_str());
  }
}

std::optional<std::string> LibraryFiles::place_of(const std::string& path) const {
  return roots_.contains(path) ? std::optional{directory_ + path} : std::nullopt;
}

std::optional<std::string> LibraryFiles::path_of(const std::string& real) const {
  return is_below(real, directory_) ? std::optional{real.substr(directory_.size())} : std::nullopt;
}

std::vector<std::string> LibraryFiles::paths_in(const std::string& directory) const {
  std::vector<std::string> paths;
  std::ranges::copy_if(roots_, std::back_inserter(paths),
                       [&](const auto& root) { return parent_of(root) == directory; });
  return paths;
}

}  // namespace hangfuzz::sandbox
