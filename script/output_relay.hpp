// Stands between a script and this program's standard streams.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "hangfuzz/script/channel.hpp"

namespace hangfuzz::script {

// The script writes to pipes that are always read. So if a stream fails, as when `head` has left or a disk
// is full, the output is dropped, and no `print` raises. A terminal is left as it is.
class OutputRelay {
 public:
  OutputRelay();
  OutputRelay(const OutputRelay&) = delete;
  OutputRelay& operator=(const OutputRelay&) = delete;
  ~OutputRelay();

  // What a script should have as its standard output or error.
  [[nodiscard]] int stand_in_for(int stream) const;
  // Passes on all that has been written so far.
  void flush();

 private:
  struct Pipe {
    int stream;
    Descriptor read_end;
    Descriptor write_end;
  };

  void relay();

  std::vector<Pipe> pipes_;
  Descriptor stop_;
  std::mutex mutex_;  // Held from a read until its bytes are written.
  std::thread thread_;
};

}  // namespace hangfuzz::script
