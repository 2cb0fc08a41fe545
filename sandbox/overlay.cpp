#include "hangfuzz/sandbox/overlay.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <filesystem>
#include <memory>
#include <tuple>
#include <vector>

#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {
namespace {

namespace fs = std::filesystem;

std::unordered_map<std::string, mode_t> read_directory(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream{opendir(path.c_str()), closedir};
  if (!stream) fail(errno);
  std::unordered_map<std::string, mode_t> names;
  while (const dirent* item = readdir(stream.get())) {  // NOLINT(concurrency-mt-unsafe): own stream
    const std::string name = item->d_name;
    if (name == "." || name == "..") continue;
    struct stat status{};
    status.st_mode = DTTOIF(item->d_type);
    if (item->d_type == DT_UNKNOWN) fstatat(dirfd(stream.get()), name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
    names.emplace(name, status.st_mode & S_IFMT);
  }
  return names;
}

bool is_on_disk(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0;
}

mode_t placeholder_type(mode_t type) { return type == S_IFDIR || type == S_IFLNK ? type : S_IFREG; }

void make_placeholder(const std::string& path, mode_t type) {
  if (type == S_IFDIR) {
    checked(mkdir(path.c_str(), S_IRWXU));
  } else if (type == S_IFLNK) {
    checked(symlink("placeholder", path.c_str()));
  } else {
    const Descriptor file{open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0)};
  }
}

}  // namespace

Overlay::Overlay(std::string directory, const LibraryFiles& libraries, const JobClock* clock)
    : directory_{std::move(directory)}, libraries_{libraries}, times_{clock} {}

Overlay::~Overlay() {
  std::error_code ignored;
  fs::remove_all(directory_, ignored);
}

bool Overlay::owns(std::string_view real) const { return is_below(real, directory_); }

std::string Overlay::path_of(const std::string& real) const {
  for (std::string prefix = real; prefix.size() > 1; prefix = parent_of(prefix)) {
    const auto found = paths_.find(prefix);
    if (found != paths_.end()) return without_node(found->second) + real.substr(prefix.size());
    if (owns(real)) break;
  }
  const auto users = libraries_.path_of(real);
  return users ? path_of(*users) : real;
}

std::vector<std::string> Overlay::own_files() const {
  std::vector<std::string> files;
  for (const auto& [path, entry] : changes_) {
    if (entry.type == S_IFREG) files.push_back(without_node(path));
  }
  return files;
}

std::vector<Entry> Overlay::net_changes() const {
  std::vector<Entry> entries;
  for (const auto& [path, entry] : changes_) {
    const bool is_only_touched =
        !entry.base.empty() && libraries_.path_of(entry.base).value_or(entry.base) == path;
    if (entry.exists() ? !is_only_touched : is_on_disk(path) || libraries_.place_of(path))
      entries.push_back(entry);
  }
  return entries;
}

bool Overlay::is_full() const {
  constexpr off_t some_room = off_t{64} << 10U;
  if (made_ == 0) return false;
  const hangfuzz::Descriptor probe{open(directory_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IWUSR)};
  return (!probe.is_open() || fallocate(probe.get(), 0, 0, some_room) < 0) && means_no_room(errno);
}

struct stat Overlay::status_of(const std::string& real, const std::string& route, int flags) {
  // A descriptor that was opened before the run's first change still leads to the user's file.
  const auto copy = copies_.find(real);
  const std::string& own = copy == copies_.end() ? real : copy->second;
  times_.catch_up_on(own);
  struct stat status{};
  checked(fstatat(AT_FDCWD, route.c_str(), &status, flags));
  if (struct stat changed{}; own != real && lstat(own.c_str(), &changed) == 0) {
    std::tie(status.st_mode, status.st_uid, status.st_gid, status.st_atim, status.st_mtim) =
        std::tie(changed.st_mode, changed.st_uid, changed.st_gid, changed.st_atim, changed.st_mtim);
  } else if (!owns(real)) {
    show_users_times(real, status);
    return status;
  }
  if (const auto mode = modes_.find(own); mode != modes_.end()) status.st_mode = S_IFDIR | mode->second;
  times_.show_own(status);
  return status;
}

// Python checks its bytecode and its lists of modules against these times.
void Overlay::show_users_times(const std::string& real, struct stat& status) const {
  if (!real.ends_with(".py") && !libraries_.is_installed(real)) times_.show_users(status);
}

void Overlay::set_mode(const Entry& own, mode_t mode) {
  mode &= ALLPERMS;
  checked(chmod(own.real.c_str(), own.is_directory() ? mode | S_IRWXU : mode));
  if (own.is_directory()) modes_[own.real] = mode;
}

bool Overlay::holds_library_files(const Entry& directory) const {
  return directory.is_directory() && !libraries_.paths_in(directory.base).empty();
}

Entry Overlay::root() const {
  const auto changed = changes_.find("/");
  return changed == changes_.end() ? Entry{"/", "/", "/", S_IFDIR} : changed->second;
}

Entry Overlay::child(const Entry& directory, std::string_view name) {
  if (name.size() > NAME_MAX) fail(ENAMETOOLONG);
  Entry entry{joined(directory.path, name), {}, {}, 0};
  if (const auto changed = changes_.find(entry.path); changed != changes_.end()) return changed->second;
  if (directory.base.empty()) return entry;

  entry.real = joined(directory.base, name.substr(0, name.find(node_mark)));
  if (auto place = libraries_.place_of(entry.real)) entry.real = *std::move(place);
  struct stat status{};
  if (users_directories_.contains(entry.real)) {
    entry.type = S_IFDIR;
  } else if (lstat(entry.real.c_str(), &status) == 0) {
    entry.type = status.st_mode & S_IFMT;
    if (entry.is_directory() && !is_below(entry.real, "/proc")) users_directories_.insert(entry.real);
  } else if (errno != ENOENT) {
    fail(errno);
  }
  if (entry.is_directory()) entry.base = entry.real;
  return entry;
}

std::string Overlay::reserve(const Entry& parent, const Entry& missing) {
  if (missing.exists()) fail(EEXIST);
  check_writable(parent);
  return fresh_path();
}

void Overlay::add(const Entry& parent, const Entry& made) {
  touch(parent);
  record(made);
}

Entry Overlay::make_own(const Entry& entry, bool keep_contents) {
  if (owns(entry.real)) return entry;
  if (const auto changed = changes_.find(entry.path);
      changed != changes_.end() && owns(changed->second.real)) {
    return changed->second;  // It became ours after `entry` was looked up.
  }
  struct stat status{};
  checked(lstat(entry.real.c_str(), &status));
  Entry own = entry;
  own.real = fresh_path();
  if (entry.is_directory()) {
    checked(mkdir(own.real.c_str(), S_IRWXU));
  } else if (entry.type == S_IFLNK) {
    fs::copy_symlink(entry.real, own.real);
  } else if (entry.type != S_IFREG) {
    fail(EPERM);
  } else if (keep_contents && status.st_size > 0) {
    fs::copy_file(entry.real, own.real);
  } else {
    make_placeholder(own.real, S_IFREG);
  }
  if (entry.type != S_IFLNK) set_mode(own, status.st_mode);
  show_users_times(entry.real, status);
  const std::array times{status.st_atim, status.st_mtim};
  checked(utimensat(AT_FDCWD, own.real.c_str(), times.data(), AT_SYMLINK_NOFOLLOW));
  copies_[entry.real] = own.real;
  record(own);
  return own;
}

std::string Overlay::listing(const Entry& directory) {
  const Entry own = make_own(directory);
  if (listed_.contains(own.real)) return own.real;
  struct stat before{};
  checked(stat(own.real.c_str(), &before));
  Names wanted = names_in(own);
  for (const auto& [name, type] : read_directory(own.real)) {
    const auto match = wanted.find(name);
    if (match != wanted.end() && placeholder_type(match->second) == type) {
      wanted.erase(match);
    } else {
      fs::remove(joined(own.real, name));
    }
  }
  for (const auto& [name, type] : wanted) make_placeholder(joined(own.real, name), type);
  const std::array times{before.st_atim, before.st_mtim};
  checked(utimensat(AT_FDCWD, own.real.c_str(), times.data(), 0));
  listed_.insert(own.real);
  return own.real;
}

void Overlay::remove(const Entry& parent, const Entry& entry) {
  check_writable(parent);
  if (entry.is_directory() && !names_in(entry).empty()) fail(ENOTEMPTY);
  touch(parent);
  const auto [first, last] = below(entry.path);
  changes_.erase(first, last);
  if (owns(entry.real)) {
    paths_.erase(entry.real);
    fs::remove_all(entry.real);
  }
  // Each lock of `multiprocessing` passes through there, under a new name.
  if (is_below(entry.path, "/dev/shm") && !is_on_disk(entry.path)) {
    changes_.erase(entry.path);
  } else {
    record({entry.path, {}, {}, 0});
  }
}

void Overlay::rename(const Entry& old_parent, const Entry& from, const Entry& new_parent, const Entry& to) {
  if (from.path == to.path) return;
  if (is_below(to.path, from.path)) fail(EINVAL);
  if (is_below(from.path, to.path)) fail(ENOTEMPTY);
  if (to.exists() && from.is_directory() != to.is_directory()) fail(to.is_directory() ? EISDIR : ENOTDIR);
  check_writable(old_parent);
  check_writable(new_parent);
  if (to.exists()) remove(new_parent, to);
  touch(old_parent);
  touch(new_parent);

  std::vector<Entry> moved{from};
  const auto [first, last] = below(from.path);
  for (auto item = first; item != last; ++item) moved.push_back(item->second);
  changes_.erase(first, last);
  record({from.path, {}, {}, 0});
  for (Entry& entry : moved) {
    entry.path.replace(0, from.path.size(), to.path);
    record(std::move(entry));
  }
}

std::string Overlay::fresh_path() {
  if (made_ == 0) fs::create_directory(directory_);
  return joined(directory_, std::to_string(made_++));
}

Overlay::Names Overlay::names_in(const Entry& directory) const {
  Names names = directory.base.empty() ? Names{} : read_directory(directory.base);
  for (const std::string& path : libraries_.paths_in(directory.base)) {
    struct stat status{};
    const std::string name = path.substr(path.rfind('/') + 1);
    if (lstat(libraries_.place_of(path).value_or(path).c_str(), &status) == 0) {
      names[name] = status.st_mode & S_IFMT;
    } else {
      names.erase(name);
    }
  }
  const auto [first, last] = below(directory.path);
  for (auto item = first; item != last; ++item) {
    const auto& [path, entry] = *item;
    if (path == "/" || parent_of(path) != directory.path) continue;
    const std::string name = path.substr(path.rfind('/') + 1);
    if (name.find(node_mark) != std::string::npos) continue;
    if (entry.exists()) {
      names[name] = entry.type;
    } else {
      names.erase(name);
    }
  }
  return names;
}

auto Overlay::below(const std::string& path) const
    -> std::pair<Changes::const_iterator, Changes::const_iterator> {
  std::string bound = joined(path, "");
  const auto first = changes_.lower_bound(bound);
  ++bound.back();
  return {first, changes_.lower_bound(bound)};
}

void Overlay::check_writable(const Entry& directory) const {
  const auto mode = modes_.find(directory.real);
  if (mode != modes_.end() && (mode->second & S_IWUSR) == 0 && geteuid() != 0) fail(EACCES);
  if (directory.base.empty()) return;
  // The run may have made a read-only directory of the user's writable.
  struct stat users{};
  const bool was_changed = mode != modes_.end() && stat(directory.base.c_str(), &users) == 0 &&
                           (users.st_mode & ALLPERMS) != mode->second;
  if (!was_changed) checked(access(directory.base.c_str(), W_OK));
}

void Overlay::record(Entry entry) {
  if (entry.is_directory() || (entry.exists() && !owns(entry.real))) paths_[entry.real] = entry.path;
  if (!entry.base.empty()) paths_[entry.base] = entry.path;
  Entry& slot = changes_[entry.path];
  slot = std::move(entry);
}

void Overlay::touch(const Entry& directory) {
  const Entry own = make_own(directory);
  listed_.erase(own.real);
  times_.stamp(own.real);  // Python's importer goes by this time.
}

}  // namespace hangfuzz::sandbox
