#include "real/forecast.hpp"

#include <algorithm>

#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/fuzz/case_store.hpp"
#include "hangfuzz/loop/torch/forwarding_driver.hpp"
#include "hangfuzz/sim/simulator.hpp"
#include "scenarios/scenarios.hpp"

namespace hangfuzz::testing {
namespace {

// Notes whether a rank looks at anything that the other ranks' speed decides, and how long it takes.
class TimingProbe final : public detail::ForwardingDriver {
 public:
  struct Seen {
    bool races = false;
    double seconds = 0;
  };
  TimingProbe(Driver& driver, Seen& seen) : ForwardingDriver(driver), seen_(&seen) {}

  Value vary(const Point& point, const Offer& offer, const Site& site) override {
    seen_->races = seen_->races || point.kind == "schedule" || point.kind == "slow";
    return ForwardingDriver::vary(point, offer, site);
  }
  bool reached(detail::Ticket ticket, const Site& site) override {
    seen_->races = true;
    return ForwardingDriver::reached(ticket, site);
  }
  void elapse(double seconds, const Site& site) override {
    seen_->seconds = std::max(seen_->seconds, now() + seconds);
    ForwardingDriver::elapse(seconds, site);
  }

 private:
  Seen* seen_;
};

TimingProbe::Seen probe_timing(const Loop& loop, const Job& job, const Plan& plan) {
  TimingProbe::Seen seen;
  Loop probed = loop;
  probed.body = [&](Rank& rank) {
    TimingProbe probe{rank.driver(), seen};
    detail::run_rank(loop, probe, rank.parameters());
  };
  sim::Simulator{probed, job}.run(plan);
  return seen;
}

Plan plan_that_fails(const Loop& loop, const Job& job) {
  if (const auto path = committed_case(loop.name); std::filesystem::exists(path)) {
    const Plan plan = fuzz::load_case(path).plan;
    if (predict(loop, job, plan).finding) return plan;
  }
  const std::vector<int> sizes = loop.options.ranks.empty() ? std::vector{2} : loop.options.ranks;
  // NCCL's own liberties cannot be injected, so a case that needs none of them comes first.
  for (const char* disabled : {"nccl", ""}) {
    const Result result =
        fuzz::run_campaign({loop, job, {.cases = {}, .world_sizes = sizes, .disabled_kinds = {disabled}}});
    if (result.findings.empty()) continue;
    Plan plan{result.findings.front().world_size};
    for (const AppliedChoice& applied : result.findings.front().choices)
      plan.choices.push_back(applied.choice);
    return plan;
  }
  return {sizes.front()};
}

}  // namespace

bool rests_on_timing(const Loop& loop, const Job& job, const Plan& plan) {
  return probe_timing(loop, job, plan).races;
}

Prediction predict(const Loop& loop, const Job& job, const Plan& plan) {
  const sim::RunOptions recorded{.window = sim::recording_window(plan.world_size)};
  Prediction prediction{{job, plan}, sim::Simulator{loop, job}.run(plan, recorded).finding};
  if (!prediction.finding) return prediction;
  prediction.saved.kind = prediction.finding->kind;
  prediction.saved.summary = prediction.finding->summary;

  if (job.backend == Backend::nccl) {
    Plan strict = plan;
    strict.choices.push_back({.point = "nccl.unbuffered", .rank = no_rank, .value = true});
    prediction.unbuffered = sim::Simulator{loop, job}.run(strict, recorded).finding;
  }

  const TimingProbe::Seen seen = probe_timing(loop, job, plan);
  if (seen.races || prediction.verdict() == Verdict::timeout)
    prediction.seconds = std::max(seen.seconds, 1.0);
  return prediction;
}

std::vector<Prediction> forecast_scenarios(Backend backend) {
  std::vector<Prediction> predictions;
  for (const Loop& loop : registered_loops()) {
    if (loop.options.expect == Verdict::ok) continue;
    const Job job{.target = loop.name, .backend = backend};
    Plan plan = plan_that_fails(loop, job);
    predictions.push_back(predict(loop, job, plan));
    for (Choice& choice : plan.choices) {
      // A fix has a long timeout, and so would sit out the whole of a delay.
      if (choice.point.starts_with("rank.")) choice.value = std::min(as_number(choice.value), 0.2);
    }
    const Loop fix = scenario(loop.name + "-fixed");
    predictions.push_back(predict(fix, {.target = fix.name, .backend = backend}, plan));
  }
  return predictions;
}

std::filesystem::path committed_case(const std::string& scenario) {
  return std::filesystem::path{HANGFUZZ_SOURCE_DIR} / "tests/gpu_check/cases" / (scenario + ".json");
}

}  // namespace hangfuzz::testing
