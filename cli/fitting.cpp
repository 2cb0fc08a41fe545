#include "hangfuzz/cli/fitting.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/script/launch.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::cli {
namespace {

// Seconds of counted work in a plain run. A job that has been cut may take more before it loses its end.
constexpr double least_allowance = 10;
constexpr double allowances_in_a_budget = 6;
constexpr double leniency_once_cut = 2;
constexpr double default_seconds_once_fitted = 90;
// Turns of a loop, batches of an epoch, and samples of a batch.
constexpr int roomy_length = 6;
constexpr int tight_length = 3;
constexpr std::uint64_t steps_for_roomy_length = 200;  // That fit in the allowance.
constexpr std::uint64_t fewest_steps = 3;
constexpr std::uint64_t most_steps = 50;
constexpr const char* usual_shape_only = "65536";

struct Size {
  int ranks;
  int nodes;
};

// Those that divide the line's, smallest first. Two nodes show what one cannot, and so do two ranks on a
// node.
std::vector<Size> sizes_within(const script::Launch& launch) {
  std::vector<Size> sizes;
  const int per_node = std::max(launch.ranks / launch.nodes, launch.may_use_gpus);
  const int nodes = std::min(launch.nodes, 2);
  sizes.push_back({launch.nodes > 1 && per_node > 1 ? 4 : 2, nodes});
  for (int count = 3; count <= per_node; ++count) {
    if (per_node % count == 0) sizes.push_back({count * nodes, nodes});
  }
  for (int count = 3; count <= launch.nodes; ++count) {
    if (launch.nodes % count == 0) sizes.push_back({count * per_node, count});
  }
  return sizes;
}

const char* trouble_of(const TooLarge& problem) {
  if (problem.cause == "ranks") return "fails with so few ranks";
  if (problem.cause == "shapes") return "fails with a narrower model";
  return problem.cause == "length" ? "is too long for the budget" : "is too large";
}

class Fitting {
 public:
  Fitting(const Options& options, const Subject& subject) : options_(options), subject_(subject) {
    const auto& launch = subject.script.launch;
    if (launch && subject.takes_size_from_line) sizes_ = sizes_within(*launch);
    const auto gives = [&](const char* name) { return subject.job.parameters.contains(name); };
    may_shrink_ = !options.whole && !gives("shrink-model") && !gives("shape-only");
    may_cut_ = !options.whole && !gives("steps") && !gives("short-epochs") && !gives("short-loops");
  }

  [[nodiscard]] fuzz::Target target() const {
    Subject fitted = subject_;
    fitted.job.parameters.insert(added_.begin(), added_.end());
    if (!sizes_.empty()) {
      fitted.world_sizes = {sizes_[size_].ranks};
      fitted.job.nodes = sizes_[size_].nodes;
    }
    if (may_shrink_ || may_cut_) fitted.script.allowance = allowance();
    fitted.script.may_keep_shapes = added_.contains("shrink-model");
    fitted.script.may_grow = size_ + 1 < sizes_.size();
    fuzz::Target target = make_target(options_, fitted);
    if (!added_.empty()) target.settings.default_seconds = default_seconds_once_fitted;
    return target;
  }

  // False if nothing is left to try.
  bool answer(const TooLarge& problem) {
    if (problem.cause == "ranks") return ++size_ < sizes_.size();
    if (problem.cause == "shapes") {
      added_.erase("shrink-model");
      added_["shape-only"] = usual_shape_only;
      return true;
    }
    const bool is_size = problem.cause != "length";
    if (is_size && std::exchange(may_shrink_, false)) {
      added_["shrink-model"] = "1";
      if (may_cut_ && may_shorten_) shorten_to(tight_length);
    } else if (problem.cause == "memory") {
      return false;
    } else if (may_cut_ && may_shorten_ && length_ == 0) {
      shorten_to(problem.steps > steps_for_roomy_length ? roomy_length : tight_length);
    } else if (std::exchange(may_cut_, false)) {
      added_["steps"] = std::to_string(std::clamp(problem.steps / 4, fewest_steps, most_steps));
    } else {
      may_shrink_ = false;
    }
    return true;
  }

  // Whether to try again with whole loops and epochs, since the job has failed without them.
  bool withdraw_shortening(const Result& result) {
    const auto is_ours = [](const Finding& finding) {
      return finding.after_short_epoch && finding.first_run == 1;
    };
    const auto failure = std::ranges::find_if(result.inconclusive, is_ours);
    if (length_ == 0 || !result.findings.empty() || failure == result.inconclusive.end()) return false;
    notes_.push_back("epochs and loops were left whole, since " + failure->summary);
    std::erase_if(added_, [](const auto& parameter) { return parameter.first.starts_with("short-"); });
    length_ = 0;
    may_shorten_ = false;
    return true;
  }

  [[nodiscard]] std::string next_start() const {
    const std::string options = size_options() + cut_options();
    return options.empty() ? "starting again" : "starting again with" + options;
  }

  void describe_in(Result& result) const {
    if (const std::string size = size_options(); !size.empty()) {
      const script::Launch& launch = *subject_.script.launch;
      result.notes.push_back(
          fmt::format("the line asks for {} on {}, and was searched at the smallest size that works:{}",
                      reports::counted(launch.ranks, "rank"), reports::counted(launch.nodes, "node"), size));
    }
    result.notes.insert(result.notes.end(), notes_.begin(), notes_.end());
    if (added_.empty()) return;
    result.cut.insert(
        result.cut.begin(),
        fmt::format("the job was fitted to the budget and to memory, as by{}{}; --whole leaves it as it is",
                    size_options(), cut_options()));
  }

 private:
  // Empty at the line's own size.
  [[nodiscard]] std::string size_options() const {
    if (sizes_.empty() || subject_.script.launch->ranks == sizes_[size_].ranks) return {};
    const auto& [ranks, nodes] = sizes_[size_];
    return fmt::format(" -n {}{}", ranks, nodes == 1 ? "" : fmt::format(" --nnodes {}", nodes));
  }

  [[nodiscard]] std::string cut_options() const {
    std::string options;
    for (const auto& [name, value] : added_)
      options += name == "shrink-model" ? " --" + name : fmt::format(" --{} {}", name, value);
    return options;
  }

  [[nodiscard]] double allowance() const {
    const double budget = options_.runs ? 0 : options_.seconds.value_or(0);
    return std::max(least_allowance, budget / allowances_in_a_budget) *
           (length_ == 0 ? 1 : leniency_once_cut);
  }

  void shorten_to(int length) {
    length_ = length;
    added_["short-epochs"] = added_["short-loops"] = std::to_string(length);
    if (!subject_.job.parameters.contains("short-batches")) added_["short-batches"] = std::to_string(length);
  }

  const Options& options_;
  const Subject& subject_;
  std::vector<Size> sizes_;
  std::size_t size_ = 0;
  bool may_shrink_ = false;
  bool may_cut_ = false;
  bool may_shorten_ = true;
  int length_ = 0;
  Parameters added_;
  std::vector<std::string> notes_;
};

}  // namespace

Result search_fitted(const Options& options, const Subject& subject,
                     const std::function<Result(fuzz::Target)>& search,
                     const std::function<void(const std::string&)>& announce) {
  if (!script::runs_python(subject.job)) return search(make_target(options, subject));
  for (Fitting fitting{options, subject};;) {
    try {
      Result result = search(fitting.target());
      if (fitting.withdraw_shortening(result)) {
        announce("the job fails when it is shortened; " + fitting.next_start());
        continue;
      }
      fitting.describe_in(result);
      return result;
    } catch (const TooLarge& problem) {
      if (!fitting.answer(problem)) throw;
      announce(fmt::format("the job {}; {}", trouble_of(problem), fitting.next_start()));
    }
  }
}

}  // namespace hangfuzz::cli
