#include "hangfuzz/script/host.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "hangfuzz/script/forked_rank.hpp"
#include "hangfuzz/script/launch.hpp"
#include "hangfuzz/script/verbs.hpp"
#include "hangfuzz/trace/process.hpp"
#include "hangfuzz/trace/turn_points.hpp"

namespace hangfuzz::script {
namespace {

constexpr Point hash_seed{.name = "hash.seed",
                          .kind = "hash",
                          .story = "rank {rank} hashes strings with another seed, as each real process does"};
constexpr Point spawned_hash_seed{.name = "hash.seed",
                                  .kind = "hash",
                                  .scope = Scope::shared,
                                  .story = "strings are hashed with another seed, as in each real process"};
// hangfuzz/_variations/set_order.py makes it happen.
constexpr Point set_order{.name = "hash.order",
                          .kind = "hash",
                          .scope = Scope::shared,
                          .story = "every other rank goes through its sets in the opposite order, as it may"};
// Each needs a warm parent of its own.
constexpr std::int64_t other_hash_seeds = 2;
// About where making a warm parent quicker to fork pays in a single run.
constexpr int many_ranks = 16;

bool snapshots_are_allowed() {
  const char* setting = std::getenv("HANGFUZZ_SNAPSHOTS");  // NOLINT(concurrency-mt-unsafe)
  return setting == nullptr || std::string_view{setting} != "0";
}

// Whether the user's own launch gives every rank the same seed.
bool hash_seed_is_fixed(const Settings& settings) {
  constexpr std::string_view assignment = "PYTHONHASHSEED=";
  const char* inherited = std::getenv("PYTHONHASHSEED");  // NOLINT(concurrency-mt-unsafe)
  std::string_view seed = inherited == nullptr ? "" : inherited;
  for (const std::string& given : settings.environment) {
    if (given.starts_with(assignment)) seed = std::string_view{given}.substr(assignment.size());
  }
  return !seed.empty() && seed != "random";
}

bool plans(Rank& rank, std::string_view prefix) {
  return std::ranges::any_of(rank.driver().simulation()->planned(),
                             [&](const Choice& choice) { return choice.point.starts_with(prefix); });
}

// Whether the plan changes the job from its first line. A turn does not, nor a log of the tests behind it.
bool needs_fresh_rank(const std::vector<std::string>& planned) {
  const bool has_turn = std::ranges::any_of(planned, names_a_turn);
  return std::ranges::any_of(planned, [&](const std::string& point) {
    const bool logs =
        point == "branch.survey:base" || point == "branch.discover" || point.starts_with("branch.watch:");
    if (point.starts_with("branch.")) return !names_a_turn(point) && !(logs && has_turn);
    return point == "value.goal" || point == set_order.name;
  });
}

// Its snapshots cannot fit. To learn that from a miss would cost the other ranks theirs.
bool is_reseeded(Rank& rank) {
  return std::ranges::any_of(rank.driver().simulation()->planned(), [&](const Choice& choice) {
    return choice.point == "random.seed" && choice.rank == rank.id();
  });
}

}  // namespace

Host::Host(Job job, const Settings& settings, Purpose purpose, const sandbox::Recording* recording)
    : job_(job_of_ranks(std::move(job), settings)),
      settings_(settings),
      purpose_(purpose),
      recording_(recording) {
  raise_file_limit();  // Each rank takes three descriptors.
  try {
    if (settings.sandbox)
      sandbox_ = std::make_unique<sandbox::Supervisor>(settings.launch ? *settings.launch->files
                                                                       : sandbox::KeptFiles{});
  } catch (const sandbox::Unavailable& error) {
    throw BadInput{fmt::format("{}. To let the script change them, give --no-sandbox", error.what())};
  }
  const bool has_local_disks = job_.parameters.contains("local-disk");
  if (has_local_disks && !sandbox_) throw BadInput{"--local-disk needs the sandbox"};
  if (!settings.many_runs) relay_ = std::make_unique<OutputRelay>();
  if (sandbox_ && settings.many_runs && !has_local_disks && snapshots_are_allowed())
    snapshots_.emplace(*sandbox_);
}

WarmParent& Host::parent(std::int64_t seed) {
  if (const auto found = parents_.find(seed); found != parents_.end()) return found->second;
  std::vector<std::string> environment = settings_.environment;
  if (sandbox_) environment.push_back(sandbox_->environment());
  if (recording_ != nullptr) environment.push_back(recording_->environment());
  if (!hash_seed_is_fixed(settings_))  // Of two, the first counts.
    environment.insert(environment.begin(), fmt::format("PYTHONHASHSEED={}", seed));
  Job job = job_;
  if (const auto disks = job.parameters.extract("local-disk"))
    environment.push_back("HANGFUZZ_LOCAL_DISKS=" + disks.mapped());
  if (settings_.allow_network) job.parameters["allow-network"] = "1";
  if (settings_.many_runs || world_size_ >= many_ranks) job.parameters["forks-often"] = "1";
  if (settings_.many_runs) job.parameters["is-searched"] = "1";
  if (settings_.allowance) job.parameters["allowance"] = fmt::format("{}", *settings_.allowance);
  if (settings_.may_grow) job.parameters["may-grow"] = "1";
  Startup startup;
  startup.command = module_command("_launch.parent", python_for(settings_));
  startup.environment = std::move(environment);
  if (relay_) {
    startup.output = relay_->stand_in_for(startup.output);
    startup.errors = relay_->stand_in_for(startup.errors);
  }
  return parents_.try_emplace(seed, job, purpose_, gpus_, startup).first->second;
}

void Host::after_rank(Rank& rank) {
  if (relay_) relay_->flush();  // So that its output comes before the report.
  if (const auto gap = sandbox_ ? sandbox_->unsupported() : std::nullopt)
    rank.driver().simulation()->report(detail::InconclusiveIfWrong{*gap});
}

std::int64_t Host::choose_seed(Rank& rank, const Point& point) {
  // Any library may use sets. The search hears of the point from the run that surveys the libraries' tests.
  const bool may_matter = parent(0).script_uses_sets() || plans(rank, "branch.watch") || plans(rank, "hash.");
  if (hash_seed_is_fixed(settings_) || !may_matter) return 0;
  rank.vary(set_order, false, Site::unknown());
  return rank.vary(point, std::int64_t{0}, 0, other_hash_seeds, Site::unknown());
}

// One that has died is started again when it is next needed.
void Host::reset_parents() {
  if (lost_parents_ > 1) run_.imported.clear();  // It may be one of these imports that kills them.
  const std::vector<pid_t> spared = snapshots_ ? snapshots_->processes() : std::vector<pid_t>{};
  for (auto warm = parents_.begin(); warm != parents_.end();) {
    if (warm->second.reset(run_.imported, spared)) {
      ++warm;
      continue;
    }
    ++lost_parents_;
    if (snapshots_ && warm->first == 0) snapshots_->clear();
    warm = parents_.erase(warm);
  }
}

void Host::reset() {
  launcher_.reset();
  reset_parents();
  if (sandbox_ && attempt_.is_first()) sandbox_->begin_run();
  if (sandbox_) sandbox_->set_time(0);
  run_ = {};
  run_.is_refusal = [this](Message& evidence) {
    return sandbox_ && is_refusal(*sandbox_, attempt_, evidence);
  };
  if (sandbox_) {
    // The ranks' clocks differ by microseconds. Files go by the one that is ahead.
    run_.on_time = [this, latest = 0.0](double seconds) mutable {
      latest = std::max(latest, seconds);
      sandbox_->set_time(latest);
    };
  }
  restarts_.reset();
  if (sandbox_ && attempt_.is_first())
    run_.restarts = &restarts_.emplace(*sandbox_, run_.sleeping, next_attempt_);
  spawns_ = ended_ = 0;
  rank_left_ = false;
}

void Host::begin_run(Rank& rank) {
  attempt_ = std::exchange(next_attempt_, {});
  planned_.clear();
  for (const Choice& choice : rank.driver().simulation()->planned()) planned_.push_back(choice.point);
  if (snapshots_) {
    if (parents_.contains(0) && !parent(0).suits(rank.local_size())) snapshots_->clear();
    snapshots_->begin_run(rank.world_size(), planned_.empty(), !attempt_.is_first());
  }
  reset();
  if (recording_ != nullptr) recording_->begin_run();
  gpus_ = rank.local_size();
  world_size_ = rank.world_size();
  std::erase_if(parents_, [&](const auto& entry) { return !entry.second.suits(gpus_); });
  if (script_spawns_.value_or(true) && parent(0).script_may_spawn()) start_launcher(rank);
  if (trains_alone_) {
    rank.driver().simulation()->report(detail::Note{
        "the script was run as under torchrun, since alone it trains before it starts any ranks. Ranks that "
        "it would start later were not checked"});
  }
}

// Ranks that the script starts share its hash seed, and others have one each. So that seed is offered for
// variation only once the script is known to start them.
void Host::start_launcher(Rank& rank) {
  const detail::Placement& placement = rank.driver().placement();
  const bool is_trial = !script_spawns_.has_value();
  std::optional<int> ranks = launch(is_trial ? 0 : choose_seed(rank, spawned_hash_seed), placement);
  if (const std::int64_t seed = is_trial && ranks ? choose_seed(rank, spawned_hash_seed) : 0; seed != 0) {
    reset();
    ranks = launch(seed, placement);
  }
  if (ranks) check_spawned(*ranks, rank.world_size());
}

std::optional<int> Host::spawned_ranks() {
  if (!parent(0).script_may_spawn()) return std::nullopt;
  return launch(0, {.world_size = gpus_, .local_size = gpus_});
}

// Starts the script without torchrun's variables, to see whether it starts ranks itself.
std::optional<int> Host::launch(std::int64_t seed, const detail::Placement& placement) {
  const auto start = [&](Trial trial) {
    ProcessSpec spec = spec_for(Role::launcher, placement);
    spec.trial = trial;
    launcher_ = std::make_unique<Child>(parent(seed).channel(), spec, settings_,
                                        memory_file("hangfuzz-payloads").get());
    return launcher_->receive();
  };
  // Only the sandbox can undo what a trial writes.
  Message message = start(sandbox_ && !script_spawns_.has_value() ? Trial::alone : Trial::none);
  // It may start ranks afterwards, or be written for torchrun and train alone for days.
  if (message.verb() == verbs::trains) {
    reset();
    message = start(Trial::as_rank);
    trains_alone_ = message.verb() == verbs::no_launcher;
    if (!trains_alone_) {
      reset();
      message = start(Trial::none);
    }
  }
  const std::optional<int> ranks = ranks_spawned(std::move(message));
  if (attempt_.is_first()) script_spawns_ = ranks.has_value();
  if (!ranks && attempt_.is_first()) reset();
  return ranks;
}

// Nothing if the launcher ends instead.
std::optional<int> Host::ranks_spawned(Message message) {
  const std::string_view verb = message.text();
  if (verb == verbs::finish || verb == verbs::no_launcher) return std::nullopt;
  if (verb == verbs::spawn) {
    ++spawns_;
    return message.number();
  }
  const Site site = message.site();
  const std::string summary{message.text()};
  std::string traceback{message.text()};
  const bool refuses = sandbox_ && is_refusal(*sandbox_, attempt_, message);
  throw Death{{summary, site, refuses ? RankError::About::expected : RankError::About::other},
              std::move(traceback)};
}

void Host::check_spawned(int ranks, int world_size) const {
  if (ranks == world_size) return;
  throw BadInput{fmt::format("{} starts {} ranks itself, but the run has {}: give -n {}", job_.target, ranks,
                             world_size, ranks)};
}

ProcessSpec Host::spec_for(Role role, const detail::Placement& placement) const {
  return {.role = role,
          .placement = placement,
          .attempt = attempt_,
          .may_restart = sandbox_ && attempt_.is_first(),
          .planned = planned_};
}

void Host::serve(Rank& rank) {
  WarmParent* from = launcher_ ? nullptr : &parent(choose_seed(rank, hash_seed));
  ProcessSpec spec = spec_for(Role::rank, rank.driver().placement());
  spec.may_snapshot = snapshots_ && from == &parent(0) && attempt_.is_first() && !is_reseeded(rank) &&
                      !needs_fresh_rank(planned_) && rank.driver().simulation()->unvaried_steps();
  const std::unique_ptr<RankProcess> process =
      fork_rank({.parent = from != nullptr ? &from->channel() : &launcher_->channel(),
                 .spec = std::move(spec),
                 .settings = &settings_,
                 .sandbox = sandbox_.get(),
                 .snapshots = snapshots_ ? &*snapshots_ : nullptr},
                *rank.driver().simulation());
  Proxy{rank, *process, run_, settings_}.serve();
}

// Lets the launcher go on once all its ranks have ended. Returns whether it has started more.
bool Host::next_spawn(Rank& rank) {
  const int served = spawns_;
  if (++ended_ < rank.world_size()) {
    // Waiting for the others would turn this rank's exit, which they may depend on, into a wait.
    rank.driver().simulation()->pause(Site::unknown());
    rank_left_ = rank_left_ || spawns_ == served;
    return spawns_ > served;
  }
  launcher_->channel().send(Message::of("resume"));
  const std::optional<int> ranks = ranks_spawned(launcher_->receive());
  if (!ranks) return false;
  if (rank_left_)
    throw Unsupported{"the script starts ranks again, after some that ended at different times"};
  check_spawned(*ranks, rank.world_size());
  ended_ = 0;
  return true;
}

void Host::run_rank(Rank& rank) {
  // Runs also when a stuck rank is unwound.
  const std::shared_ptr<void> at_end{nullptr, [&](void*) { after_rank(rank); }};
  // The simulator's store is empty when a run begins.
  if (rank.driver().store_add("hangfuzz/started", 1) == 1) begin_run(rank);
  if (launcher_) {
    if (spawns_ == 0) return;  // Started again, it has found nothing left to do.
    do {
      serve(rank);
    } while (next_spawn(rank));
  } else {
    serve(rank);
    ++ended_;
  }
  if (ended_ < rank.world_size() || !attempt_.is_first()) return;
  if (!run_.joined_a_group && !run_.has_gap) {
    throw BadInput{
        fmt::format("{} ended without calling torch.distributed.init_process_group, so there is "
                    "nothing to check",
                    job_.target == "-m" ? job_.arguments.front() : job_.target)};
  }
  run_.lone_work.report(*rank.driver().simulation());
  run_.training.judge(*rank.driver().simulation());
  // Of a launcher's ranks, several may come here.
  if (restarts_ && rank.driver().store_add("hangfuzz/ended", 1) == 1) restarts_->after_job(rank);
}

}  // namespace hangfuzz::script
