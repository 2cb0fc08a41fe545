// A run's files, while some of its ranks are only transcripts and so write nothing themselves.
#pragma once

#include <memory>
#include <utility>

#include "hangfuzz/sandbox/image.hpp"
#include "hangfuzz/sandbox/supervisor.hpp"

namespace hangfuzz::script {

class RunFiles {
 public:
  using State = std::shared_ptr<const sandbox::Image>;  // Null if they cannot be copied.

  explicit RunFiles(sandbox::Supervisor& sandbox) : sandbox_(&sandbox) {}

  void begin_run() {
    on_disk_.reset();
    may_have_changed_ = true;
  }

  State now() {
    if (std::exchange(may_have_changed_, false)) known_ = sandbox_->image(known_);
    return known_;
  }
  // Call it after now(). The disk follows only when a process could look.
  void become(State state) {
    if (!on_disk_ && state != known_) on_disk_ = known_;
    known_ = std::move(state);
  }
  // Call it before a process runs. Returns false if the disk could not be brought up to date.
  [[nodiscard]] bool lend() {
    may_have_changed_ = true;
    const State behind = std::exchange(on_disk_, nullptr);
    return !behind || sandbox_->restore(*known_, *behind);
  }

 private:
  sandbox::Supervisor* sandbox_;
  State known_;
  State on_disk_;  // If that is another state.
  bool may_have_changed_ = true;
};

}  // namespace hangfuzz::script
