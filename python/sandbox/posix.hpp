#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace hangfuzz::sandbox {

// Thrown while a system call is served, this becomes the caller's errno.
[[noreturn]] inline void fail(int error) { throw std::system_error{error, std::generic_category()}; }

template <typename Result>
Result checked(Result result) {
  if (result < 0) fail(errno);
  return result;
}

class Descriptor {
 public:
  Descriptor() = default;
  // Takes the result of a call that opens something, and throws if it failed.
  explicit Descriptor(int fd) : fd_{checked(fd)} {}
  Descriptor(Descriptor&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_ = -1;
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

}  // namespace hangfuzz::sandbox
