#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "hangfuzz/trace/descriptor.hpp"

namespace hangfuzz::sandbox {

// Thrown while a system call is served, this becomes the caller's errno.
[[noreturn]] inline void fail(int error) { throw std::system_error{error, std::generic_category()}; }

template <typename Result>
Result checked(Result result) {
  if (result < 0) fail(errno);
  return result;
}

[[nodiscard]] inline bool means_no_room(int error) { return error == ENOSPC || error == EDQUOT; }

class Descriptor : public hangfuzz::Descriptor {
 public:
  Descriptor() = default;
  // Takes the result of a call that opens something, and throws if it failed.
  explicit Descriptor(int fd) : hangfuzz::Descriptor{checked(fd)} {}
};

[[nodiscard]] inline bool is_below(std::string_view path, std::string_view directory) {
  return path.size() > directory.size() && path.starts_with(directory) && path[directory.size()] == '/';
}

[[nodiscard]] inline std::string joined(const std::string& directory, std::string_view name) {
  return directory + (directory == "/" ? "" : "/") + std::string{name};
}

[[nodiscard]] inline std::string parent_of(const std::string& path) {
  const auto slash = path.rfind('/');
  return slash == 0 ? "/" : path.substr(0, slash);
}

// In a name, it comes before the number of the node whose copy of a folder that is. See NodeDisks.
inline constexpr char node_mark = '\1';

[[nodiscard]] inline std::string without_node(std::string path) {
  if (const auto mark = path.find(node_mark); mark != std::string::npos)
    path.erase(mark, path.find('/', mark) - mark);
  return path;
}

[[nodiscard]] inline bool is_bytecode(std::string_view path) {
  return path.ends_with(".pyc") || path.ends_with("/__pycache__");
}

}  // namespace hangfuzz::sandbox
