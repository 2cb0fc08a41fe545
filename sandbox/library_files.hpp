#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hangfuzz::sandbox {

class Overlay;

// Changes that have been kept, and stand in for the user's files.
struct KeptFiles {
  // By where a file would be on disk, where it is instead. Nothing is there if it has been removed.
  std::map<std::string, std::string> places{};
  std::vector<std::string> directories{};  // That hold the places, each at its own path below one.
};

// What a launch line wrote before it started its ranks, and what libraries wrote as a warm parent imported
// them, such as caches. Every run finds these files among the user's, and like those they are copied before a
// run changes them.
class LibraryFiles {
 public:
  // What `earlier` holds is only read.
  explicit LibraryFiles(std::string directory, KeptFiles earlier = {});

  // The folders where Python and its packages are installed.
  void set_installations(std::vector<std::string> folders) { installations_ = std::move(folders); }
  [[nodiscard]] bool is_installed(const std::string& path) const;
  // Shows it in the place of the standard library's archive, which no environment takes off Python's path.
  void put_on_pythons_path(std::string folder) { on_pythons_path_ = std::move(folder); }

  // Takes over the changes of an overlay, which is of no use afterwards.
  void take_from(const Overlay& overlay);
  // The one thing that is written for real, as by any import: without it, each start would compile torch.
  void save_bytecode_from(const Overlay& overlay) const;

  [[nodiscard]] const KeptFiles& kept() const { return kept_; }
  [[nodiscard]] bool empty() const { return kept_.places.empty() && on_pythons_path_.empty(); }
  // Where what stands in the place of a path of the user's is on disk.
  [[nodiscard]] std::optional<std::string> place_of(const std::string& path) const;
  [[nodiscard]] std::optional<std::string> path_of(const std::string& real) const;
  // The paths directly in a directory of the user's.
  [[nodiscard]] std::vector<std::string> paths_in(const std::string& directory) const;

 private:
  [[nodiscard]] std::string usual_place_of(const std::string& path) const;

  std::string directory_;
  KeptFiles kept_;
  std::vector<std::string> installations_;
  std::string on_pythons_path_;
};

}  // namespace hangfuzz::sandbox
