// What the simulator says of a run, and how a real one is held to it. It needs no simulator itself.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::testing {

struct Prediction {
  Case saved{};
  std::optional<Finding> finding{};

  [[nodiscard]] Verdict verdict() const { return finding ? finding->kind : Verdict::ok; }
};

// "" if the real run has the predicted verdict and cause.
std::string difference_from(const Prediction& prediction, const Result& observed);

// Makes the real run. A job that is to get stuck gets `timeout`, and more if a rank was still busy by then.
Result observe(const Prediction& prediction, const std::function<Result(double timeout)>& run,
               double timeout = 0.5);

void save_predictions(const std::filesystem::path& path, const std::vector<Prediction>& predictions);
std::vector<Prediction> load_predictions(const std::filesystem::path& path);

}  // namespace hangfuzz::testing
