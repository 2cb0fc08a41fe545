#include "hangfuzz/sandbox/node_disks.hpp"

#include <algorithm>

#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {
namespace {

constexpr double seconds_late = 30;  // Linux's NFS client caches a folder for 30 to 60.

}  // namespace

void NodeDisks::add_rank(pid_t process, const std::vector<std::string>& lines) {
  nodes_[getpgid(process)] = std::stoi(lines.front());
  for (const std::string& line : lines) {
    is_late_ = is_late_ || line == "late";
    if (line.starts_with("l/")) local_.insert(line.substr(1));
    if (line.starts_with("t/")) temporary_.insert(line.substr(1));
    if (line.starts_with("s/")) shared_.insert(line.substr(1));
  }
}

int NodeDisks::node_of(pid_t thread) const {
  const auto found = nodes_.empty() ? nodes_.end() : nodes_.find(getpgid(thread));
  return found == nodes_.end() ? 0 : found->second;
}

Entry NodeDisks::own_child(Overlay& overlay, const Entry& directory, const std::string& name,
                           int node) const {
  Entry above = directory;
  above.path = without_node(directory.path);
  const std::string path = joined(above.path, name);
  const bool is_local = local_.contains(path);
  if (is_local || temporary_.contains(path))
    return overlay.child(above, name + node_mark + std::to_string(node));
  Entry entry = overlay.child(directory, name);
  if (above.path == directory.path ||
      std::ranges::any_of(local_, [&](const std::string& folder) { return is_below(path, folder); }))
    return entry;
  const bool is_users = entry.type == S_IFREG && !overlay.owns(entry.real);
  return is_users || shared_.contains(path) ? overlay.child(above, name) : entry;
}

Entry NodeDisks::child(Overlay& overlay, const Entry& directory, const std::string& name, int node) const {
  Entry entry = node == 0 ? overlay.child(directory, name) : own_child(overlay, directory, name, node);
  const auto made = new_files_.find(entry.path);
  const bool is_unseen = made != new_files_.end() && entry.type == S_IFREG && made->second.node != node &&
                         clock_->engine_time < made->second.time + seconds_late;
  return is_unseen ? Entry{.path = entry.path, .real = {}, .base = {}} : entry;
}

void NodeDisks::note_new_file(const std::string& path, int node) {
  if (is_late_) new_files_[path] = {node, clock_->engine_time};
}

}  // namespace hangfuzz::sandbox
