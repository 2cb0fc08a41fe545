#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "hangfuzz/sandbox/caller.hpp"
#include "hangfuzz/sandbox/node_disks.hpp"
#include "hangfuzz/sandbox/overlay.hpp"
#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {

// Where a path leads in the run's view.
struct Found {
  Entry parent;
  Entry entry;
  bool names_directory = false;  // The path ended in a slash.
  bool ends_in_dots = false;
  bool same_route = true;  // The kernel, left to itself, would arrive at `entry.path` too.

  // Whether the kernel can be left to serve a call that changes nothing.
  [[nodiscard]] bool is_plain() const { return same_route && entry.real == without_node(entry.path); }
  [[nodiscard]] const Entry& existing() const;
};

enum class LastLink : bool { keep, follow };

// Resolves the paths of a run's processes against its overlay, as the kernel would.
class Paths {
 public:
  Paths(Overlay& overlay, const NodeDisks& disks) : overlay_{overlay}, disks_{disks} {}

  [[nodiscard]] Found find(const Caller& caller, int directory_fd, const std::string& path,
                           LastLink last_link);

  // Where the latest `find` ended, or the part of its path at which it failed.
  [[nodiscard]] const std::string& reached() const { return reached_; }

  // The kernel cannot enter a directory that only the run has, so we remember who is in one.
  void enter_directory(const Caller& caller, const Found& found);
  [[nodiscard]] std::optional<std::string> remembered_directory(const Caller& caller);

 private:
  using Remembered = std::optional<std::string>;
  [[nodiscard]] Remembered remembered_for(pid_t process);

  Overlay& overlay_;
  const NodeDisks& disks_;
  std::string reached_;
  std::unordered_map<pid_t, Remembered> working_directories_;
  std::unordered_map<pid_t, Remembered> latest_in_group_;  // By process group.
};

}  // namespace hangfuzz::sandbox
