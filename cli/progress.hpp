#pragma once

#include <string>

#include "hangfuzz/fuzz/settings.hpp"

namespace hangfuzz::cli {

// A campaign's progress on standard error: one line that rewrites itself on a terminal, and is gone at the
// end; in a log, a line every few seconds.
class ProgressLine {
 public:
  explicit ProgressLine(const std::string& title);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const fuzz::Progress& progress);

 private:
  std::string title_;
  bool terminal_;
  double last_shown_ = 0;
};

}  // namespace hangfuzz::cli
