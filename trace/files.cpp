#include "hangfuzz/trace/files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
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

  // A link, a pipe or /dev/stdout must be written through, not replaced.
  const auto status = fs::symlink_status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    error = write_directly(path, contents, path.string().starts_with("/dev/") ? "ab" : "wb");
    if (error) fail("write", path, error);
    return;
  }

  const fs::path partial = fmt::format("{}.{}.tmp", path.string(), getpid());
  error = write_directly(partial, contents, "wb");
  if (!error) fs::rename(partial, path, error);
  if (error) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    fail("write", path, error);
  }
}

}  // namespace hangfuzz
