// gpu_check BUNDLE [PREFIX...]: holds the NCCL back end to the simulator's predictions, on the GPUs that are
// here. Prefixes choose among the checks by name. It exits 0 if all is as predicted, and 3 without a GPU.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>

#include "hangfuzz/trace/errors.hpp"
#include "real/operations.hpp"
#include "real/prediction.hpp"
#include "real/scratch.hpp"

namespace hangfuzz::testing {
namespace {

namespace fs = std::filesystem;

// Creating a communicator alone takes seconds.
constexpr double stuck_after = 10;
// GPUs run convolutions in TF32, whose mantissa has ten bits.
constexpr double loss_tolerance = 1e-2;

std::vector<double> losses_in(const fs::path& file) {
  std::ifstream lines{file};
  std::vector<double> losses;
  double loss = 0;
  for (std::string kind; lines >> kind >> loss;) losses.push_back(loss);
  return losses;
}

std::string compare_losses(const fs::path& predicted_file, const fs::path& observed_file) {
  const auto predicted = losses_in(predicted_file);
  const auto observed = losses_in(observed_file);
  if (predicted.empty() || predicted.size() != observed.size()) return "the logs differ in length";
  for (std::size_t step = 0; step < predicted.size(); ++step) {
    if (std::abs(observed[step] - predicted[step]) <= loss_tolerance * predicted[step]) continue;
    return "loss " + std::to_string(step) + " is " + std::to_string(observed[step]) + ", not " +
           std::to_string(predicted[step]);
  }
  return "";
}

class Checks {
 public:
  explicit Checks(std::vector<std::string> prefixes) : prefixes_(std::move(prefixes)) {}

  // `more` gives a further difference, or "".
  void check(const Loop& loop, const Prediction& prediction, const std::function<std::string()>& more = {}) {
    const auto chosen = [&](const std::string& prefix) { return loop.name.starts_with(prefix); };
    if (!prefixes_.empty() && std::ranges::none_of(prefixes_, chosen)) return;
    const Case& saved = prediction.saved;
    const Scratch scratch;
    const Result result = observe(
        prediction, {.share_gpus = true}, stuck_after,
        [&](const real::Options& options) { return real::run(loop, saved.job, saved.plan, options); });
    if (result.verdict() == Verdict::inconclusive && total_ == 0)
      throw Unsupported{result.inconclusive.front().summary};

    std::string difference = difference_from(prediction, result);
    if (difference.empty() && more) difference = more();
    const bool excused = result.verdict() == Verdict::ok && prediction.rests_on_a_liberty();
    row(loop.name, std::to_string(saved.plan.world_size), name_of(prediction.verdict()),
        name_of(result.verdict()),
        difference.empty() ? ""
        : excused          ? "NCCL may do either"
                           : "DIFFERS\n " + difference);
    ++total_;
    differing_ += difference.empty() || excused ? 0 : 1;
  }

  static void row(std::string_view name, std::string_view ranks, std::string_view predicted,
                  std::string_view observed, std::string_view remark) {
    std::cout << std::left << std::setw(40) << name << std::setw(7) << ranks << std::setw(12) << predicted
              << std::setw(14) << observed << remark << std::endl;
  }

  [[nodiscard]] int conclude() const {
    if (total_ == 0) std::cout << "no loop's name has such a prefix\n";  // A script's may.
    std::cout << total_ << " checks, of which " << differing_ << " differ from the prediction\n";
    return differing_ == 0 ? 0 : 1;
  }

 private:
  std::vector<std::string> prefixes_;
  int total_ = 0;
  int differing_ = 0;
};

int check_all(const fs::path& bundle, std::vector<std::string> prefixes) {
  const auto predictions = load_predictions(bundle / "predictions.json");
  const std::vector<Loop> loops = registered_loops();
  Checks checks{std::move(prefixes)};
  Checks::row("check", "ranks", "predicted", "observed", "");
  for (const int ranks : {1, 2, 4}) checks.check(every_operation(), {{.plan = {ranks}}});

  if (const auto train = std::ranges::find(loops, "train", &Loop::name); train != loops.end()) {
    const Scratch out;
    checks.check(*train, {{.job = {.parameters = {{"out", out.path()}}}, .plan = {2}}},
                 [&] { return compare_losses(bundle / "train/losses.txt", out.path() / "losses.txt"); });
  } else {
    Checks::row("train", "2", "ok", "not run", "LibTorch was not found");
  }

  for (const Prediction& prediction : predictions) {
    const auto loop = std::ranges::find(loops, prediction.saved.job.target, &Loop::name);
    if (loop == loops.end())
      throw BadInput{"the bundle is stale: there is no loop " + prediction.saved.job.target};
    checks.check(*loop, prediction);
  }
  return checks.conclude();
}

}  // namespace
}  // namespace hangfuzz::testing

int main(int argc, char** argv) try {
  if (argc < 2) throw hangfuzz::BadInput{"usage: gpu_check BUNDLE [PREFIX...]"};
  return hangfuzz::testing::check_all(argv[1], {argv + 2, argv + argc});
} catch (const hangfuzz::Unsupported& error) {
  std::cerr << "inconclusive: " << error.what() << '\n';
  return 3;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
