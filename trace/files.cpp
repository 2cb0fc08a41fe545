#include "hangfuzz/trace/files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view verb, const fs::path& path, std::error_code error) {
  throw BadInput{fmt::format("cannot {} '{}': {}", verb, path.string(), error.message())};
}

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_directly(const fs::path& path, std::string_view contents, const char* mode) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return last_error();
  std::error_code error;
  if (std::fwrite(contents.data(), 1, contents.size(), file) != contents.size()) error = last_error();
  if (std::fclose(file) != 0 && !error) error = last_error();
  return error;
}

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

// Holds back the signals that would end the process while it has a partial file.
class HeldSignals {
 public:
  HeldSignals() {
    const sigset_t held = set_of({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ});
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() {
    // A write past `ulimit -f` has returned its error, so its signal is dropped.
    const sigset_t too_large = set_of({SIGXFSZ});
    const timespec at_once{};
    sigtimedwait(&too_large, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  static sigset_t set_of(std::initializer_list<int> signals) {
    sigset_t set{};
    sigemptyset(&set);
    for (const int signal : signals) sigaddset(&set, signal);
    return set;
  }

  sigset_t before_{};
};

bool is_system_name(const fs::path& path) {
  return path.native().starts_with("/dev/") || path.native().starts_with("/proc/");
}

// Stops at a name such as /dev/stdout, whose file is already open and must be added to.
fs::path follow_links(fs::path path) {
  constexpr int max_links = 40;
  std::error_code no_link;
  for (int links = 0; links < max_links && !is_system_name(path); ++links) {
    const fs::path target = fs::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

// Not named by the process id, which shards on other machines that share the folder may have too.
fs::path temporary_file_in(const fs::path& folder) {
  return folder / fmt::format(".hangfuzz-{:08x}.tmp", std::random_device{}());
}

// Tries it, since the modes do not tell: root passes them, and still cannot write everywhere.
std::error_code try_to_create_in(fs::path folder) {
  std::error_code ignored;
  // Missing folders would be made in the nearest one that is there.
  while (folder.has_relative_path() && fs::symlink_status(folder, ignored).type() == fs::file_type::not_found)
    folder = folder.parent_path();
  const fs::path trial = temporary_file_in(folder);
  const HeldSignals held;
  const std::error_code error = write_directly(trial, "", "wbx");
  if (!error) fs::remove(trial, ignored);
  return error;
}

std::error_code replace_file(const fs::path& path, fs::file_status before, std::string_view contents) {
  const fs::path partial = temporary_file_in(path.parent_path());
  const HeldSignals held;
  std::error_code ignored;
  std::error_code error = write_directly(partial, contents, "wbx");
  if (!error && fs::exists(before)) fs::permissions(partial, before.permissions(), ignored);
  if (!error) fs::rename(partial, path, error);
  if (error) fs::remove(partial, ignored);
  return error;
}

}  // namespace

std::string read_file(const fs::path& path, std::size_t max_bytes) {
  const std::unique_ptr<std::FILE, CloseFile> file{std::fopen(path.c_str(), "rb")};
  if (!file) fail("read", path, last_error());
  std::error_code no_size;
  const auto size = fs::file_size(path, no_size);
  std::string contents;
  if (!no_size && size <= max_bytes) contents.reserve(size);
  std::array<char, 1U << 16U> block{};
  while (std::feof(file.get()) == 0) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) fail("read", path, last_error());
    if (contents.size() > max_bytes || (!no_size && size > max_bytes)) {
      throw BadInput{fmt::format("'{}' is larger than the limit of {} MiB", path.string(), max_bytes >> 20U)};
    }
  }
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) fail("write", path, error);

  const fs::path file = follow_links(path);
  const auto status = fs::symlink_status(file, error);
  const bool is_stream = fs::exists(status) && !fs::is_regular_file(status);
  error = is_stream ? write_directly(file, contents, "ab") : replace_file(file, status, contents);
  if (error) fail("write", path, error);
}

void check_writable(const fs::path& path) {
  const fs::path file = follow_links(path);
  std::error_code error;
  const auto status = fs::symlink_status(file, error);
  if (!fs::status_known(status)) fail("write", path, error);
  if (fs::is_directory(status) || !file.has_filename()) {
    error = std::make_error_code(std::errc::is_a_directory);
  } else if (fs::exists(status) && !fs::is_regular_file(status)) {
    error = ::access(file.c_str(), W_OK) == 0 ? std::error_code{} : last_error();
  } else {
    error = try_to_create_in(file.parent_path());
  }
  if (error) fail("write", path, error);
}

void check_writable_folder(const fs::path& path) {
  if (const std::error_code error = try_to_create_in(path)) fail("write", path, error);
}

}  // namespace hangfuzz
