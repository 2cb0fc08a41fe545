#pragma once

#include <chrono>
#include <string>

#include "hangfuzz/fuzz/settings.hpp"
#include "hangfuzz/trace/descriptor.hpp"

namespace hangfuzz::cli {

// A campaign's progress on standard error: one line that rewrites itself on a terminal, and is gone at the
// end; in a log, a line every few seconds.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { erase(); }

  // "NAME=value", by which a script's processes say what they are doing. See hangfuzz/_base/stage.py.
  [[nodiscard]] std::string environment() const;
  void show(const std::string& title, const fuzz::Progress& progress);
  void erase();

 private:
  Descriptor stage_;
  bool terminal_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  double next_at_;
  bool is_shown_ = false;
};

}  // namespace hangfuzz::cli
