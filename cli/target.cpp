#include "hangfuzz/cli/target.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>

#include "hangfuzz/cli/scripts.hpp"
#include "hangfuzz/real/launcher.hpp"
#include "hangfuzz/script/launch.hpp"
#include "hangfuzz/script/memory.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/limits.hpp"
#include "hangfuzz/trace/number.hpp"
#include "hangfuzz/trace/suggest.hpp"

namespace hangfuzz::cli {
namespace {

// Those that this process may run on, within its cgroup's quota and its share of its machine's shards.
int usable_cores() {
  cpu_set_t allowed;
  int cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  std::ifstream limit{"/sys/fs/cgroup/cpu.max"};
  if (double quota = 0, period = 0; limit >> quota >> period)
    cores = std::min(cores, static_cast<int>(std::ceil(quota / period)));
  // A launcher may give each of a machine's processes all its cores.
  if (const auto place = real::find_place(); place && place->local_size > 1)
    cores = std::min(cores, static_cast<int>(std::thread::hardware_concurrency()) / place->local_size);
  return std::max(cores, 1);
}

std::vector<int> parse_world_sizes(const Options& options, const Loop& loop) {
  const int nodes = options.nodes.value_or(1);
  const bool per_node = !options.ranks_per_node.empty();
  const std::string& text = per_node ? options.ranks_per_node : options.ranks;
  if (text.empty() && !loop.options.ranks.empty()) return loop.options.ranks;
  if (text.empty()) return {std::max(2, nodes)};

  const char* flag = per_node ? "--nproc-per-node" : "-n";
  const auto counts = RankSet::parse(text);
  if (!counts || counts->empty() || counts->contains(0)) {
    throw BadInput{fmt::format("{} takes rank counts from 1 to {}, such as 4, 2,3,8 or 2-8, not '{}'", flag,
                               limits::ranks, text)};
  }
  std::vector<int> sizes = counts->to_vector();
  for (int& size : sizes) {
    if (per_node && size > limits::ranks / nodes) {
      throw BadInput{
          fmt::format("{} nodes of {} ranks pass the limit of {} ranks", nodes, size, limits::ranks)};
    }
    if (per_node) size *= nodes;
  }
  return sizes;
}

// Shards may be numbered from 0 or from 1: N/N is 0/N.
Shard parse_shard(const std::string& text) {
  if (text.empty()) return {};
  const auto slash = text.find('/');
  const auto index = parse_number<std::uint64_t>(text.substr(0, slash));
  const auto count = parse_number<std::uint64_t>(slash == std::string::npos ? "" : text.substr(slash + 1));
  if (!index || !count || *count == 0 || *count > limits::ranks || *index > *count) {
    throw BadInput{fmt::format("--shard takes I/N with I from 0 to N-1, such as 0/4, not '{}'", text)};
  }
  return {*index % *count, *count};
}

std::set<std::string, std::less<>> disabled_kinds(const Options& options) {
  std::vector<std::string> known;
  std::string listed;
  for (const VariationKind& kind : variation_kinds()) {
    known.emplace_back(kind.name);
    listed += (listed.empty() ? "" : ", ") + known.back();
  }
  for (const auto& names : {options.vary, options.no_vary}) {
    for (const std::string& name : names) {
      if (find_variation_kind(name) != nullptr) continue;
      throw BadInput{fmt::format("there is no kind of variation '{}' among {}{}", name, listed,
                                 did_you_mean(name, known))};
    }
  }
  std::set<std::string, std::less<>> disabled{options.no_vary.begin(), options.no_vary.end()};
  for (const std::string& kind : known) {
    // The rank counts are asked for with -n, so --vary need not name them again.
    if ((!options.vary.empty() || !find_variation_kind(kind)->is_on_by_default) && kind != "ranks" &&
        std::ranges::find(options.vary, kind) == options.vary.end())
      disabled.insert(kind);
  }
  // A value also varies by passing the limit that it is tested against.
  if (!disabled.contains("value") && std::ranges::count(options.no_vary, "branch") == 0)
    disabled.erase("branch");
  return disabled;
}

std::set<std::string, std::less<>> silenced_kinds(const Options& options) {
  if (std::ranges::count(options.vary, "branch") == 0) return disabled_kinds(options);
  return {options.no_vary.begin(), options.no_vary.end()};
}

Parameters parse_parameters(const std::vector<std::string>& assignments) {
  Parameters parameters;
  for (const std::string& assignment : assignments) {
    const auto equals = assignment.find('=');
    if (equals == std::string::npos || equals == 0)
      throw BadInput{fmt::format("--set takes KEY=VALUE, not '{}'", assignment)};
    parameters[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return parameters;
}

Parameters script_parameters(const Options& options) {
  Parameters parameters;
  const auto add = [&](const char* name, const auto& value) {
    if (value) parameters[name] = fmt::format("{}", *value);
  };
  add("step-time", options.step_time);
  add("steps", options.steps);
  add("short-epochs", options.short_epochs);
  add("short-loops", options.short_loops);
  add("short-batches", options.short_batches);
  add("shape-only", options.shape_only);
  if (!options.local_disks.empty())
    parameters["local-disk"] = fmt::format("{}", fmt::join(options.local_disks, ":"));
  if (options.shrink_model) parameters["shrink-model"] = "1";
  return parameters;
}

void run_launch_line(Subject& subject) {
  const auto launch = script::run_launch_line(subject.job, subject.script);
  if (!launch) return;
  subject.script.launch = launch;
  std::ranges::copy(launch->environment, std::back_inserter(subject.script.environment));
}

Subject make_python_subject(const Options& options, Job job, script::Settings settings) {
  // torchrun drops it.
  if (job.target.ends_with(".py") && !job.arguments.empty() && job.arguments.front() == "--")
    job.arguments.erase(job.arguments.begin());
  job.backend = options.backend.empty() ? Backend::nccl : parse_backend(options.backend);
  job.parameters.merge(script_parameters(options));
  check_options(options);
  Subject subject{.job = std::move(job), .script = std::move(settings)};
  run_launch_line(subject);
  const auto& launch = subject.script.launch;
  if (launch) subject.job.parameters[launch_parameter] = launch->script;
  if (!options.ranks.empty() || !options.ranks_per_node.empty()) {
    const auto is_even = [](int size) { return size % 2 == 0; };
    if (launch && launch->nodes > 1 && !options.nodes && !options.ranks.empty() &&
        std::ranges::all_of(parse_world_sizes(options, {}), is_even))
      subject.job.nodes = 2;
  } else if (const auto ranks = script::spawned_ranks(subject.job, subject.script)) {
    subject.world_sizes = {*ranks};
  } else if (launch && launch->ranks != 0 && !options.nodes) {
    subject.world_sizes = {launch->ranks};
    subject.job.nodes = launch->nodes;
    subject.takes_size_from_line = true;
  }
  return subject;
}

}  // namespace

Backend parse_backend(const std::string& name) {
  const auto backend = from_name<Backend>(name);
  if (!backend) throw BadInput{fmt::format("--backend takes nccl or gloo, not '{}'", name)};
  return *backend;
}

void check_options(const Options& options) {
  if (!options.backend.empty()) parse_backend(options.backend);
  parse_world_sizes(options, {});
  disabled_kinds(options);
}

Loop find_loop(const Job& job) {
  std::vector<std::string> names;
  for (Loop& loop : registered_loops()) {
    if (loop.name != job.target) {
      names.push_back(loop.name);
      continue;
    }
    if (!job.arguments.empty()) {
      throw BadInput{fmt::format("the loop '{}' takes no argument such as '{}'; use --set KEY=VALUE",
                                 loop.name, job.arguments.front())};
    }
    return std::move(loop);
  }
  const std::string suggestion = did_you_mean(job.target, names);
  throw BadInput{fmt::format("there is no loop '{}', and no such program{}", job.target,
                             suggestion.empty() ? "; 'list' shows the loops" : suggestion)};
}

bool is_loop(const std::string& word) {
  return std::ranges::count(registered_loops(), word, &Loop::name) != 0;
}

bool is_python_target(const std::string& word, bool after_dashes) {
  if (script::is_script(word)) return true;
  return (after_dashes || !is_loop(word)) && script::is_program(word);
}

fuzz::Target make_target(const Options& options, const Subject& subject) {
  const Job& job = subject.job;
  fuzz::Target target{
      .loop = script::runs_python(job) ? script::script_loop(job, subject.script) : find_loop(job),
      .job = job,
      .settings = {.cases = options.cases,
                   .sandbox = !options.no_sandbox,
                   .max_calls = options.max_calls,
                   .stall_seconds = options.stall_seconds,
                   .seed = options.seed,
                   .runs = options.runs,
                   .seconds = options.seconds,
                   .exhaustive = options.exhaustive,
                   .shard = parse_shard(options.shard),
                   .resume = options.resume,
                   .disabled_kinds = disabled_kinds(options),
                   .silenced_kinds = silenced_kinds(options)}};
  target.settings.may_run_again = !options.no_sandbox && !options.allow_network;
  // Runs that have effects must not overlap.
  target.settings.jobs = options.jobs.value_or(target.settings.may_run_again ? usable_cores() : 1);
  if (!options.jobs)
    target.settings.free_memory = [] { return script::memory_room().value_or(script::MemoryRoom{}).left; };
  target.settings.rejoin = !options.no_rejoin;
  target.settings.keep_trace = options.outputs.draw_the_run();
  target.settings.world_sizes =
      subject.world_sizes.empty() ? parse_world_sizes(options, target.loop) : subject.world_sizes;
  if (options.exhaustive && target.settings.shard.count > 1)
    throw BadInput{"--exhaustive cannot be divided into shards"};
  return target;
}

Subject make_subject(const Options& options, const std::vector<std::string>& words,
                     script::Settings settings) {
  if (words.empty()) {
    throw BadInput{
        fmt::format("'{}' needs a TARGET: a script, -m and a module, a launch line, or a C++ loop's name, as "
                    "'list' shows it",
                    options.command)};
  }
  Job job{.target = words.front(),
          .arguments = {words.begin() + 1, words.end()},
          .nodes = options.nodes.value_or(1),
          .parameters = parse_parameters(options.parameters),
          .environment = blocking_environment()};
  if (is_python_target(job.target, options.after_dashes))
    return make_python_subject(options, std::move(job), std::move(settings));
  // A suite may hold scripts too.
  if (const Parameters given = script_parameters(options); !given.empty() && options.command != "suite") {
    throw BadInput{
        fmt::format("--{} is for scripts; a C++ loop takes --set KEY=VALUE", given.begin()->first)};
  }
  const Backend declared = find_loop(job).options.backend;
  job.backend = options.backend.empty() ? declared : parse_backend(options.backend);
  return {.job = std::move(job)};
}

Subject make_subject(const Options& options, const Job& job) {
  restore(job.environment);
  Subject subject{.job = job, .script = script_settings(options)};
  subject.job.environment = blocking_environment();
  if (job.parameters.contains(launch_parameter)) run_launch_line(subject);
  return subject;
}

int single_world_size(const Options& options, const fuzz::Target& target) {
  const auto& sizes = target.settings.world_sizes;
  if (sizes.size() > 1 && !(options.ranks.empty() && options.ranks_per_node.empty())) {
    throw BadInput{fmt::format("'{}' takes one rank count; 'fuzz' searches several", options.command)};
  }
  return sizes.front();
}

}  // namespace hangfuzz::cli
