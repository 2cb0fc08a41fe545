#include "hangfuzz/sim/engine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <utility>

#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/sim/skipped_call.hpp"
#include "hangfuzz/sim/snapshot.hpp"
#include "hangfuzz/trace/diagnosis.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/limits.hpp"

namespace hangfuzz::sim {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

std::uint64_t default_max_calls(int world_size) { return 250'000'000 + std::uint64_t{10'000} * world_size; }

// CUDA's queue takes about a thousand launches. A very large job gets less, to bound a hang's memory.
std::uint64_t launch_queue_for(int world_size) { return std::clamp((1 << 20) / world_size, 32, 1024); }

// PyTorch keeps a GPU's index in eight bits, so a script with more ranks than that must be on several nodes.
int torch_node_size(int asked) {
  if (asked <= std::numeric_limits<std::int8_t>::max()) return asked;
  int gpus = 8;
  while (asked % gpus != 0) --gpus;
  return gpus;
}

}  // namespace

Engine::Engine(Loop loop_to_run, const Job& job_to_run)
    : loop(std::move(loop_to_run)),
      job(job_to_run),
      parameters(detail::parameters_for(loop, job.parameters)),
      scheduler([this](int rank) { all_ranks[rank]->run(); }),
      launching(Launching::from(job.environment)) {}

void Engine::reset(const Plan& plan, const RunOptions& run_options, bool is_restart) {
  const int size = plan.world_size;
  if (size < 1 || size > limits::ranks) {
    throw BadInput{fmt::format("a job has from 1 to {} ranks, not {}", limits::ranks, size)};
  }
  if (job.nodes < 1 || size % job.nodes != 0) {
    throw BadInput{fmt::format("{} ranks cannot be spread evenly over {} nodes", size, job.nodes)};
  }
  options = run_options;
  if (options.heartbeat == nullptr) options.heartbeat = &own_heartbeat_;
  if (options.max_calls == 0) options.max_calls = default_max_calls(size);
  options.heartbeat->beats.store(++beats, std::memory_order_relaxed);
  world_size = size;
  launch_queue = launch_queue_for(size);
  calls = idle_steps = next_review_ = 0;
  last_check_ = 0;
  earliest_deadline_ = never;
  store.clear();
  store_waiters.clear();
  replicas.clear();
  cut_ranks = 0;
  a_rank_handled_a_fault = false;
  may_go_on.clear();
  went_past_cut = suspects_short_epochs = false;
  short_loops = ShortLoops::none;
  contributions.clear();
  if (loop.external) tests = {};
  start_again.reset();
  given_up.reset();
  endless = futile_pause = has_rejoined = false;
  if (is_restart) options.steps = nullptr;
  if (options.steps != nullptr) options.steps->begin(size);
  // An outside process may race on files, which the engine does not see.
  time_observed = loop.external;
  race_offers.clear();
  races.reset();
  bad_input = nullptr;

  if (is_restart) {
    chooser.repeat_shared_points();
  } else {
    if (loop.files) loop.files->begin_run();
    restarts.begin_run();
    used_snapshots = false;
    chooser.reset(plan, options.survey_points);
    options.heartbeat->fault_applied.store(false, std::memory_order_relaxed);
    notes.clear();
    warnings.clear();
    rules.clear();
    left_out.clear();
    lines.clear();
    retracted.clear();
    instead_of_finding.clear();
    instead_of_ok.reset();
  }
  const auto ask = [&](const Point& point, const Offer& offer) {
    return chooser.visit(point, 0, offer, Site::unknown(), 0);
  };
  const auto ask_nccl = [&](const Point& point) {
    return job.backend == Backend::nccl && std::get<bool>(ask(point, {false, false, true}));
  };
  constexpr std::int64_t orders = 1'000'000;
  const auto order =
      std::get<std::int64_t>(ask(detail::points::run_order, {std::int64_t{0}, std::int64_t{0}, orders}));
  matcher.reset(!ask_nccl(detail::points::unbuffered));
  serial_kernels = ask_nccl(detail::points::serial_kernels);
  new_algorithms = ask_nccl(detail::points::new_algorithm);
  met_a_new_kind = false;
  streams.reset();
  window.reset(world_size, options.window);
  groups.reset(size, job.backend);

  const int per_node = size / job.nodes;
  const int local_size = loop.external && job.backend == Backend::nccl ? torch_node_size(per_node) : per_node;
  while (all_ranks.size() < world_size) all_ranks.push_back(std::make_unique<SimulatedRank>(*this));
  for (int rank = 0; rank < size; ++rank) {
    all_ranks[rank]->reset({rank, size, rank % local_size, local_size, job.backend});
  }
  scheduler.start(size, order, *options.heartbeat);
}

void Engine::run(const Plan& plan, const RunOptions& run_options) {
  reset(plan, run_options, false);
  drive();
  if (loop.files) restarts.offer_to_rerun();
  while (start_again) {
    end();
    reset(plan, run_options, start_again->is_restart);
    drive();
  }
}

void Engine::drive() {
  for (;;) {
    scheduler.run_until_idle();
    if (scheduler.halted()) return;
    if (matcher.finish_early()) continue;
    // A real host would have run on at once, so no time may pass first.
    if (loop.external && let_a_host_run_ahead()) continue;
    auto alarm = scheduler.next_alarm();
    // Whoever waits for a rank that was cut would time out, or poll for ever.
    if (cut_ranks != 0 && alarm > scheduler.now()) alarm.reset();
    if (races.release(alarm)) continue;
    if (!alarm || times_out_before(*alarm)) {
      if (let_a_host_run_ahead()) continue;  // A LibTorch rank settles too.
      if (!alarm && go_past_cut()) continue;
      return;
    }
    scheduler.ring_alarms();
  }
}

bool Engine::let_a_host_run_ahead() {
  const auto settling = std::ranges::find_if(ranks(), [](const auto& rank) { return rank->is_settling(); });
  if (settling == ranks().end()) return false;
  scheduler.wake((*settling)->placement().rank);
  return true;
}

// A wait for a cut rank may be the cut's doing, or the first half of a mismatch. One more step tells.
bool Engine::go_past_cut() {
  if (may_go_on.empty() || !matcher.has_open_meetings()) return false;
  const Trace trace = snapshot(*this);
  const auto finding = diagnose(trace);
  if (!finding || finding->kind != Verdict::timeout || find_skipped_call(*this, trace, *finding))
    return false;
  went_past_cut = true;
  cut_ranks -= may_go_on.size();
  for (const int rank : std::exchange(may_go_on, {})) scheduler.wake(rank);
  return true;
}

bool Engine::times_out_before(double time) {
  // Nothing that began to wait since the last check can be overdue yet.
  if (time <= std::min(earliest_deadline_, last_check_ + groups.shortest_timeout())) return false;
  last_check_ = scheduler.now();
  earliest_deadline_ = never;
  streams.operations().for_each_live([&](const Operation& operation) {
    if (operation.finished) return;
    const double timeout =
        operation.timeout > 0 ? operation.timeout : groups.all()[operation.call.group]->info.spec().timeout;
    earliest_deadline_ = std::min(earliest_deadline_, operation.time + timeout);
  });
  for (const auto& rank : ranks())
    earliest_deadline_ = std::min(earliest_deadline_, rank->store_deadline().value_or(never));
  return time > earliest_deadline_;
}

bool Engine::all_have_finished() const {
  return std::ranges::all_of(ranks(), [](const auto& rank) { return rank->state() == HostState::finished; });
}

// Hosts that meet in the order of one series of calls, and wait for nothing else, cannot deadlock.
bool Engine::could_meet_a_new_algorithm() const {
  if (!met_a_new_kind) return false;
  std::size_t series = 0;
  for (const auto& group : groups.all()) {
    for (const auto& [key, communicator] : group->communicators)
      series += communicator.transfers.size() + (communicator.collectives.next > 1 ? 1 : 0);
  }
  return series > 1 || !store.empty() || scheduler.now() > 0;
}

// An exception would end it too, and the rank's fiber may be holding the simulator's thread in a join.
void Engine::end_process_from_other_thread(int rank, const Site& site) const {
  static std::mutex first_thread_only;
  first_thread_only.lock();
  Heartbeat& heartbeat = *options.heartbeat;
  std::string_view{site.file}.copy(heartbeat.other_thread_file.data(),
                                   heartbeat.other_thread_file.size() - 1);
  heartbeat.other_thread_line = site.line;
  heartbeat.rank = rank;
  heartbeat.other_thread = true;
  std::_Exit(EXIT_FAILURE);
}

// What must be looked at now and then, but not at each call.
void Engine::review(int rank, const Site& site) {
  if (calls > options.max_calls) return never_ends(rank, site);
  next_review_ = options.max_calls;
  if (!loop.files) return;
  next_review_ = std::min(next_review_, calls + Restarts::quiet_calls * world_size);
  restarts.offer_to_kill(site);
}

void Engine::count_step(int rank, const Site& site) {
  options.heartbeat->beats.store(++beats, std::memory_order_relaxed);
  if (++idle_steps > options.max_calls / 4) never_ends(rank, site);
}

void Engine::never_ends(int rank, const Site& site) {
  endless = true;
  give_up(calls > options.max_calls
              ? fmt::format("the run never ends: rank {} was still making calls after {} in all", rank,
                            options.max_calls)
              : fmt::format("the run never ends: rank {} keeps sleeping or polling, and no rank makes a call",
                            rank),
          rank, site);
  scheduler.halt();
}

void Engine::give_up(std::string reason, int rank, const Site& site) {
  if (given_up) return;
  given_up = {.kind = Verdict::inconclusive, .summary = std::move(reason)};
  given_up->cause.push_back({.ranks = RankSet{rank}, .call = {.site = site}});
}

}  // namespace hangfuzz::sim
