#include "hangfuzz/fuzz/loop_sandbox.hpp"

#include <fmt/core.h>

#include "hangfuzz/loop/run_files.hpp"
#include "hangfuzz/sandbox/guest.hpp"

namespace hangfuzz::fuzz {
namespace {

class SandboxedFiles final : public detail::RunFiles {
 public:
  explicit SandboxedFiles(const sandbox::Supervisor& supervisor) : guest_(supervisor) {}

  void begin_run() override { guest_.begin_run(); }
  [[nodiscard]] Counts counts() const override {
    const sandbox::Activity& run = guest_.activity();
    return {run.changed_files, run.writes, run.checkpoints, run.own_reads};
  }
  [[nodiscard]] std::optional<std::string> unsupported() const override { return guest_.unsupported(); }

 private:
  sandbox::Guest guest_;
};

}  // namespace

LoopSandbox::LoopSandbox(const Target& target) : target_(&target) {}

LoopSandbox::~LoopSandbox() = default;

void LoopSandbox::open() {
  if (supervisor_ || !why_not_.empty() || target_->loop.external || !target_->settings.sandbox) return;
  try {
    supervisor_ = std::make_unique<sandbox::Supervisor>();
  } catch (const sandbox::Unavailable& error) {
    why_not_ = error.what();
  }
}

Target LoopSandbox::enter() const {
  Target inside = *target_;
  if (supervisor_) inside.loop.files = std::make_shared<SandboxedFiles>(*supervisor_);
  return inside;
}

void LoopSandbox::add_notes(std::set<std::string>& notes) const {
  if (!why_not_.empty())
    notes.insert(fmt::format("{}, and was not restarted: {}", no_sandbox_warning, why_not_));
  // Whoever watches a single run may be waiting for its output.
  if (supervisor_ && target_->settings.show_output && supervisor_->activity().changed_files)
    notes.insert("the files that the run wrote were not kept; --no-sandbox keeps them");
}

}  // namespace hangfuzz::fuzz
