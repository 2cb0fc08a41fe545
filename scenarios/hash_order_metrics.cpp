// Section: wrong results
// Symptom: The job finishes, but the logged loss and accuracy are nonsense, and differ by rank.
// Cause: The metrics are all-reduced in the order of a hash table whose seed differs by process. All the
// calls look alike, so unrelated metrics are averaged together.
// Fix: Go through the metrics in sorted order.
#include <algorithm>

#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::hash_order_metrics {

constexpr Point hash_seed{
    .name = "hash.seed", .kind = "hash", .story = "rank {rank}'s process has the hash seed {value}"};

using Metrics = std::vector<std::pair<std::string, Buffer>>;

// In the order in which this process's hash table would give them.
Metrics measure(Rank& rank) {
  Metrics metrics{
      {"loss", rank.buffer({2.5})}, {"accuracy", rank.buffer({0.75})}, {"recall", rank.buffer({0.5})}};
  std::ranges::rotate(metrics, metrics.begin() + rank.vary(hash_seed, 0, 0, 2));
  return metrics;
}

void average(Rank& rank, const Metrics& metrics) {
  for (const auto& [name, value] : metrics) {
    rank.world().all_reduce(value, Reduction::avg);
    rank.replicated(name, value);
  }
}

HANGFUZZ_LOOP("hash-order-metrics", .about = "metrics are reduced in hash order", .ranks = {2, 4},
              .expect = Verdict::divergence)
(Rank& rank) { average(rank, measure(rank)); }

HANGFUZZ_LOOP("hash-order-metrics-fixed", .about = "metrics are reduced in sorted order", .ranks = {2, 4})
(Rank& rank) {
  Metrics metrics = measure(rank);
  std::ranges::sort(metrics, {}, &Metrics::value_type::first);
  average(rank, metrics);
}

}  // namespace hangfuzz::scenarios::hash_order_metrics
