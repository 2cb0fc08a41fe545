#pragma once

#include <memory>
#include <set>
#include <string>

#include "hangfuzz/fuzz/settings.hpp"

namespace hangfuzz::sandbox {
class Supervisor;
}

namespace hangfuzz::fuzz {

// The note of a result whose runs had the user's real files begins so.
inline constexpr std::string_view no_sandbox_warning = "warning: the loop ran on your real files";

// Keeps one worker's runs of a C++ loop from the user's files. A script's host has a sandbox of its own.
class LoopSandbox {
 public:
  explicit LoopSandbox(const Target& target);
  ~LoopSandbox();

  // In the campaign, before it starts the worker's process.
  void open();
  // In that process, which it puts inside. Returns the target to run there.
  [[nodiscard]] Target enter() const;
  // In the campaign, after some runs.
  void add_notes(std::set<std::string>& notes) const;

 private:
  const Target* target_;
  std::unique_ptr<sandbox::Supervisor> supervisor_;
  std::string why_not_;
};

}  // namespace hangfuzz::fuzz
