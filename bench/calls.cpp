// The simulator's speed beside its peers, and how it grows with the job.
#include <array>
#include <boost/fiber/barrier.hpp>
#include <boost/fiber/fiber.hpp>
#include <hangfuzz/hangfuzz.hpp>
#include <span>
#include <vector>

#include "hangfuzz/reports/text.hpp"
#include "hangfuzz/sim/simulator.hpp"
#include "measure.hpp"

namespace hangfuzz::bench {
namespace {

constexpr double million = 1e6;
constexpr double mebibyte = 1 << 20;
constexpr std::uint64_t usual_calls = 4'000'000;
constexpr std::array compared_sizes{8, 64, 1024};
constexpr int many = 131'072;

HANGFUZZ_LOOP("many-groups", .parameters = {{"groups", "1"}})
(Rank& rank) {
  const Buffer value = rank.buffer({1.0});
  std::vector<Group> groups;
  for (std::int64_t left = rank.parameter("groups"); left > 0; --left)
    groups.push_back(rank.new_group({0, 1, 2, 3, 4, 5, 6, 7}));
  for (int step = 0; step < 100; ++step) {
    for (const Group& group : groups) group.all_reduce(value, Reduction::max);
    static_cast<void>(value.item<float>());
  }
}

fuzz::Target all_reduces(int ranks, std::uint64_t calls) {
  return target_named("all-reduce-loop", {{"steps", std::to_string(calls / ranks)}}, ranks);
}

// One run as a campaign's worker makes it, with the start-up of its ranks.
Work one_run(const fuzz::Target& target) {
  return [target] {
    // Never freed, so that its page tables are still there to be counted.
    static sim::Simulator simulator{target.loop, target.job};
    const auto outcome =
        simulator.run({.world_size = target.settings.world_sizes.front()}, {.survey_points = true});
    if (outcome.finding) throw std::runtime_error{outcome.finding->summary};
    return outcome.calls;
  };
}

// As `hangfuzz run` makes it: in a worker, and with a record of the latest calls.
Work run_command(const fuzz::Target& target, Verdict expected) {
  return [=] {
    const Result result = fuzz::run_once(target, {.world_size = target.settings.world_sizes.front()});
    if (result.verdict() != expected) throw std::runtime_error{"the run has another verdict"};
    static_cast<void>(reports::to_text(result));
    return result.calls;
  };
}

Work campaign(fuzz::Target target, std::uint64_t runs, int jobs) {
  target.settings.runs = runs;
  target.settings.jobs = jobs;
  return [target] { return fuzz::run_campaign(target).calls; };
}

Work fiber_barriers(int ranks, std::uint64_t calls) {
  return [=] {
    boost::fibers::barrier barrier{static_cast<std::size_t>(ranks)};
    std::vector<boost::fibers::fiber> fibers;
    fibers.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      fibers.emplace_back([&] {
        for (std::uint64_t step = 0; step < calls / ranks; ++step) barrier.wait();
      });
    }
    for (auto& fiber : fibers) fiber.join();
    return calls / ranks * ranks;
  };
}

// bench/run builds the program from bench/smpi/all_reduce.c.
Work on_smpi(int ranks, std::uint64_t steps) {
  const std::string command = fmt::format(
      "smpirun -np {} -platform bench/smpi/cluster.xml --log=root.thres:error --cfg=smpi/privatization:no "
      "--cfg=smpi/simulate-computation:no build/bin/bench_smpi {}",
      ranks, steps);
  return [=] {
    // NOLINTNEXTLINE(cert-env33-c,concurrency-mt-unsafe)
    if (std::system(command.c_str()) != 0) throw std::runtime_error{"smpirun failed"};
    return steps * ranks;
  };
}

void print_rates(std::string_view work, std::string_view peer, const std::pair<Cost, Cost>& costs,
                 std::string_view target) {
  print_row(work, peer, {costs.first.rate() / million, costs.second.rate() / million}, "million calls/s",
            target);
}

void beside_a_barrier() {
  for (const int ranks : compared_sizes) {
    const fuzz::Target target = all_reduces(ranks, usual_calls);
    const auto print = [&](std::string_view how, const Work& work) {
      print_rates(fmt::format("`all-reduce-loop`, {} ranks, {}", ranks, how), "a Boost.Fiber barrier",
                  compare(work, fiber_barriers(ranks, usual_calls)), "≥ 0.5");
    };
    print("as in a campaign", one_run(target));
    print("by `run`", run_command(target, Verdict::ok));
  }
}

void beside_smpi() {
  for (const int ranks : compared_sizes) {
    const Cost ours = best_of(one_run(all_reduces(ranks, usual_calls)), 5);
    // SMPI's start-up is taken off its time.
    const auto [loop, start] = compare(on_smpi(ranks, 1 + 32'768 / ranks), on_smpi(ranks, 1), 2);
    print_rates(fmt::format("`all-reduce-loop`, {} ranks", ranks), "SMPI",
                {ours, {loop.seconds - start.seconds, loop.calls - start.calls}}, "≥ 50");
  }
}

void large_report() {
  const auto [bug, fix] =
      compare(run_command(target_named("rank0-eval-ddp", {}, many), Verdict::mismatch),
              run_command(target_named("rank0-eval-ddp-fixed", {}, many), Verdict::ok), 2);
  print_row("`run -n 131072 rank0-eval-ddp`, with its report", "its fix", {bug.seconds, fix.seconds}, "CPU s",
            "≤ 2");
}

void campaigns() {
  const fuzz::Target brief = all_reduces(4, 100);
  print_rates("A campaign of runs with 4 ranks and 100 calls", "one long run",
              compare(campaign(brief, 100'000, 1), one_run(all_reduces(4, usual_calls))), "≥ 0.5");
  constexpr std::uint64_t runs = 40'000;
  const fuzz::Target usual = target_named("amp-skipped-step-fixed", {}, 4);
  const auto [two, one] = compare(campaign(usual, runs, 2), campaign(usual, runs, 1), 3, Time::wall);
  print_row("`amp-skipped-step-fixed`, `--jobs 2`", "`--jobs 1`",
            {runs / 1e3 / two.seconds, runs / 1e3 / one.seconds}, "thousand runs/s", "≥ 1.8");
}

Work ten_times(const Work& work) {
  return [work] {
    std::uint64_t calls = 0;
    for (int run = 0; run < 10; ++run) calls += work();
    return calls;
  };
}

// Both sides run about as long, or the best try of the brief one would be a quiet moment of the machine's.
void growth() {
  const auto [huge, large] =
      compare(one_run(all_reduces(many, 100UL * many)), one_run(all_reduces(1024, 10 * usual_calls)), 3);
  print_row("131,072 ranks", "1,024 ranks", {1e9 / huge.rate(), 1e9 / large.rate()}, "ns a call", "≤ 5");
  print_row("131,072 ranks", "the allowance", {huge.bytes / many / 1024, 32}, "KiB a rank", "≤ 1");

  const auto [longer, usual] =
      compare(one_run(all_reduces(8, 10 * usual_calls)), ten_times(one_run(all_reduces(8, usual_calls))), 3);
  print_row("40 million calls", "4 million", {longer.seconds, usual.seconds / 10}, "s", "≤ 11");
  print_row("40 million calls", "4 million", {longer.bytes / mebibyte, usual.bytes / mebibyte}, "MiB", "1");

  const auto with_groups = [](int groups) {
    return one_run(target_named("many-groups", {{"groups", std::to_string(groups)}}, 8));
  };
  const auto [more, fewer] = compare(with_groups(1000), with_groups(100));
  print_row("1,000 groups of 8 ranks, each used 100 times", "100 groups",
            {more.seconds * 1e3, fewer.seconds * 1e3}, "ms", "≤ 11");
}

struct Section {
  std::string_view name;
  void (*print)();
};

constexpr std::array<Section, 5> sections{{{"barrier", beside_a_barrier},
                                           {"smpi", beside_smpi},
                                           {"campaigns", campaigns},
                                           {"growth", growth},
                                           {"report", large_report}}};

}  // namespace
}  // namespace hangfuzz::bench

// The arguments name the sections to run. Without any, all are run.
int main(int argc, char** argv) {
  using namespace hangfuzz::bench;
  std::vector<Section> chosen;
  for (const std::string_view name : std::span{argv, argv + argc}.subspan(1)) {
    const auto* const section = std::ranges::find(sections, name, &Section::name);
    if (section == sections.end()) {
      fmt::print(stderr, "there is no section '{}'. There are:\n", name);
      for (const Section& known : sections) fmt::print(stderr, "  {}\n", known.name);
      return 2;
    }
    chosen.push_back(*section);
  }
  if (chosen.empty()) chosen.assign(sections.begin(), sections.end());
  print_heading();
  for (const Section& section : chosen) section.print();
}
