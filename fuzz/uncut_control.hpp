// A failure that comes again with no cut is a crash. A finding that comes again with whole inner loops
// stands. One that does not is inconclusive, unless a variation led to it and the dropped turns make no call.
#pragma once

#include "hangfuzz/fuzz/worker.hpp"

namespace hangfuzz::fuzz {

// Tells a finding of the job's own from one that cutting caused, by running the job with less of it.
class UncutControl {
 public:
  // `on_wait` is as a Worker's.
  explicit UncutControl(const Target& target, const std::function<void()>& on_wait = {});

  // The finding comes back as inconclusive if it may be the cut's.
  Finding check(Finding finding);

 private:
  class Control {
   public:
    Control(Target target, std::function<void(Rank&)> body, std::function<void()> on_wait);
    [[nodiscard]] bool exists() const { return bool{target_.loop.body}; }
    // What the finding's plan comes to.
    std::optional<Finding> run(const Finding& finding);

   private:
    Target target_;
    Totals totals_;
    Worker worker_;
    Seconds time_left_;  // The job may take days.
  };

  Control uncut_;
  Control whole_loops_;
  std::string option_;  // Or several, that shorten the job.
};

}  // namespace hangfuzz::fuzz
