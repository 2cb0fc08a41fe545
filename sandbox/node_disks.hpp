#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "hangfuzz/sandbox/overlay.hpp"

namespace hangfuzz::sandbox {

// Gives each node of a job its own copy of some folders. hangfuzz/_variations/disks.py says which.
//
// Node 0 has the plain paths. For another, the folder's name gets a mark in the overlay, so that its changes
// are kept apart, while the user's files show through on every node.
class NodeDisks {
 public:
  explicit NodeDisks(const JobClock* clock) : clock_(clock) {}

  // A rank's node, then a line for each folder: 'l'ocal, 't'emporary or 's'hared, and its path; or "late".
  void add_rank(pid_t process, const std::vector<std::string>& lines);
  [[nodiscard]] int node_of(pid_t thread) const;

  // As Overlay::child, for a process on this node.
  [[nodiscard]] Entry child(Overlay& overlay, const Entry& directory, const std::string& name,
                            int node) const;
  void note_new_file(const std::string& path, int node);

 private:
  struct Making {
    int node;
    double time;
  };

  [[nodiscard]] Entry own_child(Overlay& overlay, const Entry& directory, const std::string& name,
                                int node) const;

  const JobClock* clock_;
  std::map<pid_t, int> nodes_;  // By process group.
  std::set<std::string> local_;
  std::set<std::string> temporary_;  // Local too, but for the user's files and what is below these:
  std::set<std::string> shared_;
  bool is_late_ = false;  // A new file takes a while to show on the other nodes.
  std::map<std::string, Making> new_files_;
};

}  // namespace hangfuzz::sandbox
