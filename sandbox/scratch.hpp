#pragma once

#include <sys/types.h>

#include <string>

#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {

// A temporary directory that goes away however this process ends, even by SIGKILL.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  pid_t janitor_ = 0;
  Descriptor lifeline_;  // The janitor removes the directory when this closes.
};

}  // namespace hangfuzz::sandbox
