#include "hangfuzz/cli/progress.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <system_error>

#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/wording.hpp"

namespace hangfuzz::cli {
namespace {

constexpr const char* erase_line = "\r\x1b[K";
constexpr std::size_t stage_bytes = 128;

}  // namespace

ProgressLine::ProgressLine()
    : stage_(memfd_create("hangfuzz-stage", MFD_CLOEXEC)),
      terminal_(isatty(STDERR_FILENO) != 0),
      next_at_(terminal_ ? 0.1 : 3.0) {
  if (ftruncate(stage_.get(), stage_bytes) != 0)
    throw std::system_error{errno, std::generic_category(), "cannot make shared memory"};
}

std::string ProgressLine::environment() const {
  return fmt::format("HANGFUZZ_STAGE=/proc/{}/fd/{}", getpid(), stage_.get());
}

void ProgressLine::erase() {
  if (std::exchange(is_shown_, false) && terminal_) std::cerr << erase_line;
}

void ProgressLine::show(const std::string& title, const fuzz::Progress& progress) {
  const double seconds = Seconds{std::chrono::steady_clock::now() - started_}.count();
  if (seconds < next_at_) return;
  next_at_ = seconds + (terminal_ ? 0.1 : 5.0);
  is_shown_ = true;
  std::array<char, stage_bytes + 1> stage{};
  std::ignore = pread(stage_.get(), stage.data(), stage_bytes, 0);
  const std::string line = reports::join(
      {fmt::format("{}: {}, {} calls, {} found, {:.0f} s", title, reports::counted(progress.runs, "run"),
                   progress.calls, progress.findings, seconds),
       progress.shrinking ? "shrinking" : stage.data()},
      ", ");
  std::cerr << (terminal_ ? erase_line + printable(line) : printable(line) + '\n');
}

}  // namespace hangfuzz::cli
