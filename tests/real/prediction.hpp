// What the simulator says of a run, and how a real one is held to it. It needs no simulator itself.
#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/real/real.hpp"

namespace hangfuzz::testing {

struct Prediction {
  Case saved{};
  std::optional<Finding> finding{};
  // Of simulated time. 0 unless the outcome rests on timing, which real ranks may not keep.
  double seconds = 0;
  // What it gives if NCCL buffers nothing. A record may show this either way, since a host cannot see that
  // one call of a batch is done.
  std::optional<Finding> unbuffered{};

  [[nodiscard]] Verdict verdict() const { return finding ? finding->kind : Verdict::ok; }
  // What NCCL is free to do cannot be injected, so hardware may rightly do the opposite.
  [[nodiscard]] bool rests_on_a_liberty() const {
    if (!finding || saved.job.backend != Backend::nccl) return false;
    return !unbuffered || std::ranges::count(finding->choices, "nccl", &AppliedChoice::kind) > 0;
  }
};

// "" if the real run has the predicted verdict and cause.
std::string difference_from(const Prediction& prediction, const Result& observed);

// Makes the real run. A job that is to get stuck gets the short `timeout`, and more if a rank was still busy
// by then. One that rests on timing gets several tries, at several paces.
Result observe(const Prediction& prediction, real::Options options, double timeout,
               const std::function<Result(const real::Options&)>& run);

void save_predictions(const std::filesystem::path& path, const std::vector<Prediction>& predictions);
std::vector<Prediction> load_predictions(const std::filesystem::path& path);

}  // namespace hangfuzz::testing
