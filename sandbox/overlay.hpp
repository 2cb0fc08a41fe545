#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "hangfuzz/sandbox/file_times.hpp"
#include "hangfuzz/sandbox/library_files.hpp"

namespace hangfuzz::sandbox {

// What a run finds at a path.
struct Entry {
  std::string path;  // As the run knows it: absolute, without links or dots.
  std::string real;  // Where it is on disk.
  std::string base;  // For a directory: the user's directory whose entries show through, if any.
  mode_t type = 0;   // Its S_IFMT bits, or 0 if there is nothing.

  [[nodiscard]] bool exists() const { return type != 0; }
  [[nodiscard]] bool is_directory() const { return type == S_IFDIR; }
  bool operator==(const Entry&) const = default;
};

// The file system as one run sees it: the user's files, with the run's changes on top.
//
// Invariant: nothing outside `directory` is ever changed. The changes are a map in memory, so a
// rename or a deletion costs the same whatever its size. Contents are numbered files in `directory`.
// Errors are thrown as the errno that the kernel would give.
class Overlay {
 public:
  Overlay(std::string directory, const LibraryFiles& libraries, const JobClock* clock);
  Overlay(const Overlay&) = delete;
  Overlay& operator=(const Overlay&) = delete;
  ~Overlay();

  [[nodiscard]] bool is_untouched() const { return changes_.empty() && libraries_.empty(); }
  [[nodiscard]] bool owns(std::string_view real) const;
  // The path by which the run knows what the kernel calls `real`.
  [[nodiscard]] std::string path_of(const std::string& real) const;

  // The paths of the regular files that the run has made or changed.
  [[nodiscard]] std::vector<std::string> own_files() const;

  // What has been made, changed or removed, less what was made and removed again. Parents come first.
  [[nodiscard]] std::vector<Entry> net_changes() const;
  // Whether the run has files, and the disk can take no more. It is the kernel that refuses a write.
  [[nodiscard]] bool is_full() const;

  [[nodiscard]] FileTimes& times() { return times_; }
  // What the run is to be told of the file that `route` leads to, which is at `real`.
  [[nodiscard]] struct stat status_of(const std::string& real, const std::string& route, int flags);
  void set_mode(const Entry& own, mode_t mode);

  [[nodiscard]] Entry root() const;
  [[nodiscard]] Entry child(const Entry& directory, std::string_view name);

  // A path on disk at which to make something; `add` then puts that into the run's view.
  [[nodiscard]] std::string reserve(const Entry& parent, const Entry& missing);
  void add(const Entry& parent, const Entry& made);
  // The entry as a copy of the run's own, which may be changed.
  Entry make_own(const Entry& entry, bool keep_contents = true);
  // Whether the user's directory, as the kernel lists it, lacks something that a library has put there.
  [[nodiscard]] bool holds_library_files(const Entry& directory) const;
  // A directory on disk with the names and types that the run should see when it lists this one.
  [[nodiscard]] std::string listing(const Entry& directory);
  void remove(const Entry& parent, const Entry& entry);
  void rename(const Entry& old_parent, const Entry& from, const Entry& new_parent, const Entry& to);

 private:
  friend class Image;
  using Changes = std::map<std::string, Entry>;
  using Names = std::unordered_map<std::string, mode_t>;

  [[nodiscard]] std::string fresh_path();
  [[nodiscard]] Names names_in(const Entry& directory) const;
  [[nodiscard]] std::pair<Changes::const_iterator, Changes::const_iterator> below(
      const std::string& path) const;
  void check_writable(const Entry& directory) const;
  void record(Entry entry);
  void show_users_times(const std::string& real, struct stat& status) const;
  void touch(const Entry& directory);

  std::string directory_;
  const LibraryFiles& libraries_;
  FileTimes times_;
  std::uint64_t made_ = 0;
  Changes changes_;  // By path. An entry that does not exist hides the user's.
  std::unordered_map<std::string, std::string> paths_;   // Of what is not at its path, by `real` or `base`.
  std::unordered_map<std::string, std::string> copies_;  // Where the run's copy of a file of the user's is.
  std::unordered_map<std::string, mode_t> modes_;      // Of directories. On disk we need all rights to them.
  std::unordered_set<std::string> listed_;             // Those whose listing is up to date.
  std::unordered_set<std::string> users_directories_;  // Spares most calls of lstat.
};

}  // namespace hangfuzz::sandbox
