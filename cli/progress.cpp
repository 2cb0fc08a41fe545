#include "hangfuzz/cli/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <iostream>

#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/wording.hpp"

namespace hangfuzz::cli {
namespace {

constexpr const char* erase_line = "\r\x1b[K";

}  // namespace

ProgressLine::ProgressLine(const std::string& title)
    : title_(printable(title)), terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressLine::~ProgressLine() {
  if (terminal_ && last_shown_ > 0) std::cerr << erase_line;
}

void ProgressLine::show(const fuzz::Progress& progress) {
  if (progress.seconds - last_shown_ < (terminal_ ? 0.1 : 5.0)) return;
  last_shown_ = progress.seconds;
  std::cerr << fmt::format("{}{}: {}, {} calls, {} found, {:.0f} s{}{}", terminal_ ? erase_line : "", title_,
                           reports::counted(progress.runs, "run"), progress.calls, progress.findings,
                           progress.seconds, progress.shrinking ? ", shrinking" : "", terminal_ ? "" : "\n");
}

}  // namespace hangfuzz::cli
