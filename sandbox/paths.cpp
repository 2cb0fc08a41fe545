#include "hangfuzz/sandbox/paths.hpp"

#include <fcntl.h>

#include <filesystem>
#include <vector>

namespace hangfuzz::sandbox {
namespace {

constexpr int max_links = 40;

std::string link_target(const std::string& link) { return std::filesystem::read_symlink(link); }

// A link in /proc to a pipe, a deleted file or the like leads to no path. A standard stream is the
// user's to redirect, so writing to it is no change to their files.
bool only_the_kernel_can_follow(const std::string& link, const std::string& target) {
  return is_below(link, "/proc") &&
         (target.ends_with(']') || target.ends_with(" (deleted)") || link.ends_with("/fd/0") ||
          link.ends_with("/fd/1") || link.ends_with("/fd/2"));
}

class Walk {
 public:
  Walk(Overlay& overlay, const NodeDisks& disks, const Caller& caller, std::string path, std::string& reached)
      : overlay_{overlay},
        disks_{disks},
        caller_{caller},
        reached_{reached},
        rest_{std::move(path)},
        trail_{overlay.root()} {}

  Found to_the_end(LastLink last_link) && {
    const int node = disks_.node_of(caller_.thread());
    for (std::string name = next_name(); !name.empty(); name = next_name()) {
      if (!trail_.back().is_directory()) fail(trail_.back().exists() ? ENOTDIR : ENOENT);
      // The kernel passes through a directory only if the user has one at that path.
      if (trail_.back().base != without_node(trail_.back().path)) found_.same_route = false;
      found_.ends_in_dots = name == "." || name == "..";
      if (name == ".." && trail_.size() > 1) trail_.pop_back();
      if (found_.ends_in_dots) continue;

      trail_.push_back(disks_.child(overlay_, trail_.back(), name, node));
      reached_ = trail_.back().path;
      const bool is_last = rest_.find_first_not_of('/', position_) == std::string::npos;
      found_.names_directory = is_last && position_ < rest_.size();
      const bool follow = !is_last || found_.names_directory || last_link == LastLink::follow;
      if (trail_.back().type == S_IFLNK && follow) follow_link();
    }
    found_.entry = trail_.back();
    reached_ = found_.entry.path;
    found_.parent = trail_[trail_.size() > 1 ? trail_.size() - 2 : 0];
    if (found_.names_directory && found_.entry.exists() && !found_.entry.is_directory()) fail(ENOTDIR);
    return std::move(found_);
  }

 private:
  std::string next_name() {
    const auto start = rest_.find_first_not_of('/', position_);
    if (start == std::string::npos) return {};
    position_ = std::min(rest_.find('/', start), rest_.size());
    return rest_.substr(start, position_ - start);
  }

  void follow_link() {
    if (++links_ > max_links) fail(ELOOP);
    const Entry& link = trail_.back();
    const bool is_self = link.path == "/proc/self" || link.path == "/proc/thread-self";
    const std::string target = is_self ? caller_.proc_path(".") : link_target(link.real);
    if (only_the_kernel_can_follow(link.path, target)) return;
    const bool names_open_file = is_below(link.path, "/proc") && target.starts_with('/');
    const std::string known_as = names_open_file ? overlay_.path_of(target) : target;
    if (link.real != link.path || known_as != target) found_.same_route = false;
    rest_ = known_as + rest_.substr(position_);
    position_ = 0;
    trail_.resize(known_as.starts_with('/') ? 1 : trail_.size() - 1);
  }

  Overlay& overlay_;
  const NodeDisks& disks_;
  const Caller& caller_;
  std::string& reached_;
  std::string rest_;
  std::size_t position_ = 0;
  std::vector<Entry> trail_;
  int links_ = 0;
  Found found_;
};

}  // namespace

const Entry& Found::existing() const {
  if (!entry.exists()) fail(ENOENT);
  return entry;
}

Found Paths::find(const Caller& caller, int directory_fd, const std::string& path, LastLink last_link) {
  reached_.clear();
  if (path.empty()) fail(ENOENT);
  if (path.starts_with('/')) return Walk{overlay_, disks_, caller, path, reached_}.to_the_end(last_link);

  const bool from_cwd = directory_fd == AT_FDCWD;
  const Remembered remembered = from_cwd ? remembered_directory(caller) : std::nullopt;
  const std::string link = caller.proc_path(from_cwd ? "cwd" : "fd/" + std::to_string(directory_fd));
  const std::string real = remembered ? *remembered : link_target(link);
  if (!real.starts_with('/')) fail(ENOTDIR);
  const std::string start = overlay_.path_of(real);
  Found found = Walk{overlay_, disks_, caller, joined(start, path), reached_}.to_the_end(last_link);
  if (remembered || start != real) found.same_route = false;
  return found;
}

void Paths::enter_directory(const Caller& caller, const Found& found) {
  const Entry& directory = found.entry;
  const bool kernel_can_enter = found.same_route && directory.base == directory.path;
  if (kernel_can_enter && working_directories_.empty()) return;

  const pid_t process = caller.process();
  const Remembered before = remembered_for(process);
  for (const pid_t child : children_of(process)) working_directories_.try_emplace(child, before);
  // Our own copy keeps its place on disk when the run renames it.
  working_directories_[process] = kernel_can_enter ? Remembered{} : overlay_.make_own(directory).real;
  latest_in_group_[getpgid(process)] = working_directories_[process];
}

std::optional<std::string> Paths::remembered_directory(const Caller& caller) {
  return working_directories_.empty() ? std::nullopt : remembered_for(caller.process());
}

Paths::Remembered Paths::remembered_for(pid_t process) {
  std::vector<pid_t> unseen;
  while (process > 1 && process != getpid() && !working_directories_.contains(process)) {
    const auto parent = static_cast<pid_t>(status_field(process, "PPid"));
    // An orphan, as a shell leaves with `cd folder; command &`, has lost the parent that it took after.
    if (const pid_t group = getpgid(process); group != process && group != getpgid(parent)) {
      working_directories_[process] = latest_in_group_[group];
      break;
    }
    unseen.push_back(process);
    process = parent;
  }
  const auto ancestor = working_directories_.find(process);
  Remembered inherited = ancestor == working_directories_.end() ? std::nullopt : ancestor->second;
  for (const pid_t descendant : unseen) working_directories_[descendant] = inherited;
  return inherited;
}

}  // namespace hangfuzz::sandbox
