#pragma once

#include <string>

#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {

// A file without a name that all runs of a command share, in all its workers and past the sandbox.
// hangfuzz/_network/recording.py keeps in it what the network has answered.
class Recording {
 public:
  Recording();  // Throws Unavailable.

  // "NAME=value", by which a process finds the file.
  [[nodiscard]] const std::string& environment() const { return environment_; }
  // The file's first byte counts the runs, up to two, since only the first may send things.
  void begin_run() const;

 private:
  Descriptor file_;
  std::string environment_;
};

}  // namespace hangfuzz::sandbox
