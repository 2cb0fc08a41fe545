#include "hangfuzz/sandbox/library_files.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "hangfuzz/sandbox/overlay.hpp"
#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {

LibraryFiles::LibraryFiles(std::string directory, KeptFiles earlier)
    : directory_{std::move(directory)}, kept_{std::move(earlier)} {
  kept_.directories.push_back(directory_);
}

bool LibraryFiles::is_installed(const std::string& path) const {
  return std::ranges::any_of(installations_, [&](const auto& folder) { return is_below(path, folder); });
}

// Where a run would find it on disk, were nothing put in its own place.
std::string LibraryFiles::usual_place_of(const std::string& path) const {
  if (path == "/") return path;
  const std::string above = usual_place_of(parent_of(path));
  return joined(place_of(above).value_or(above), path.substr(path.rfind('/') + 1));
}

void LibraryFiles::take_from(const Overlay& overlay) {
  for (const Entry& entry : overlay.net_changes()) {
    if (is_bytecode(entry.path)) continue;
    const std::string usual = usual_place_of(entry.path);
    const std::string place = is_below(usual, directory_) ? usual : directory_ + usual;
    std::filesystem::remove_all(place);
    if (place != usual) kept_.places[usual] = place;
    if (!entry.exists()) continue;
    if (!entry.base.empty() || !overlay.owns(entry.real)) {  // It has only been moved.
      kept_.places[usual] = entry.is_directory() ? entry.base : entry.real;
      continue;
    }
    std::filesystem::create_directories(parent_of(place));
    if (entry.is_directory()) {
      std::filesystem::create_directory(place, entry.real);
    } else {
      std::filesystem::rename(entry.real, place);
    }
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
  if (!on_pythons_path_.empty() && fnmatch("*/lib*/python3[0-9]*.zip", path.c_str(), 0) == 0)
    return on_pythons_path_;
  const auto found = kept_.places.find(path);
  return found == kept_.places.end() ? std::nullopt : std::optional{found->second};
}

std::optional<std::string> LibraryFiles::path_of(const std::string& real) const {
  for (const std::string& directory : kept_.directories) {
    if (is_below(real, directory)) return real.substr(directory.size());
  }
  return std::nullopt;
}

std::vector<std::string> LibraryFiles::paths_in(const std::string& directory) const {
  std::vector<std::string> paths;
  for (const auto& [path, place] : kept_.places) {
    if (parent_of(path) == directory) paths.push_back(path);
  }
  return paths;
}

}  // namespace hangfuzz::sandbox
