// Public: evaluation, and the two usual ways of averaging a number over a run.
//
// Evaluation varies the kind `eval`, and Meter the kind `reload`. Give a Meter and local_result only values
// that really are a rank's own. A pass takes at most a tenth longer. Metric::compute makes a barrier and an
// all-gather for each of its two states.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "hangfuzz/loop/blocks/data.hpp"

namespace hangfuzz {

// Which ranks evaluate is the loop's own code. The search varies when it fires and how many batches it has
// alike on all ranks, and its duration and result on each. Create each name once.
class Evaluation {
 public:
  // `duration` is how long one pass takes on hardware.
  Evaluation(Rank& rank, std::string_view name, std::int64_t batches, Seconds duration = Seconds{1},
             Site site = {});

  // `scheduled` is what the loop's schedule says. The ranks that ask must ask equally often.
  [[nodiscard]] bool due(bool scheduled = true, Site site = {}) const;
  // One pass, which lets its time go by.
  [[nodiscard]] Loader batches(Site site = {}) const;
  // The result of a pass over this rank's own part of the data: between half and twice `typical`.
  [[nodiscard]] double local_result(double typical, Site site = {}) const;

 private:
  Rank* rank_;
  Point due_;
  Point duration_point_;
  Point result_;
  std::int64_t batches_;
  Seconds duration_;
};

struct MetricOptions {
  bool sync_on_compute = true;
  std::optional<Group> group{};    // By default the world.
  std::optional<Device> device{};  // By default the current one.
};

// torchmetrics' MeanMetric: compute() is a collective, unless nothing was added since the last one.
class Metric {
 public:
  explicit Metric(Rank& rank, MetricOptions options = {});

  void update(double value, double weight = 1);
  // Blocks the host. NaN if there is nothing to average.
  double compute(Site site = {});
  void reset();

 private:
  [[nodiscard]] double total(double own, const Site& site) const;

  Rank* rank_;
  MetricOptions options_;
  double weighted_ = 0;
  double weight_ = 0;
  std::optional<double> computed_;
};

// The hand-written running mean of a rank's training loss. Ranks see different data, so the search may put
// one rank's mean anywhere between half and twice what was added. Both means are 0 while nothing was.
class Meter {
 public:
  explicit Meter(Rank& rank) : rank_(&rank) {}

  void add(double value, double weight = 1);
  [[nodiscard]] double local_mean(Site site = {});
  // All-reduces the sum and the weight on the current device, and reads them.
  [[nodiscard]] double global_mean(const Group& group, Site site = {});

 private:
  Rank* rank_;
  double weighted_ = 0;
  double weight_ = 0;
  std::optional<double> mean_;  // So that asking twice gives one answer.
};

}  // namespace hangfuzz
