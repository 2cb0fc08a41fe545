#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace hangfuzz::sandbox {

class Overlay;

// What libraries wrote as a warm parent imported them, such as caches. Every run finds these files among the
// user's, and like those they are copied before a run changes them.
class LibraryFiles {
 public:
  explicit LibraryFiles(std::string directory) : directory_{std::move(directory)} {}

  // The folders where Python and its packages are installed.
  void set_installations(std::vector<std::string> folders) { installations_ = std::move(folders); }
  [[nodiscard]] bool is_installed(const std::string& path) const;

  // Takes over the files that were made or changed in an overlay, which is of no use afterwards.
  void take_from(const Overlay& overlay);
  // The one thing that is written for real, as by any import: without it, each start would compile torch.
  void save_bytecode_from(const Overlay& overlay) const;

  [[nodiscard]] bool empty() const { return roots_.empty(); }
  // Where what stands in the place of a path of the user's is on disk.
  [[nodiscard]] std::optional<std::string> place_of(const std::string& path) const;
  [[nodiscard]] std::optional<std::string> path_of(const std::string& real) const;
  // The paths directly in a directory of the user's.
  [[nodiscard]] std::vector<std::string> paths_in(const std::string& directory) const;

 private:
  std::string directory_;        // Each file is at its own path below this.
  std::set<std::string> roots_;  // The paths whose parents are the user's.
  std::vector<std::string> installations_;
};

}  // namespace hangfuzz::sandbox
