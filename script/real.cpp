#include "hangfuzz/script/real.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/script/channel.hpp"
#include "hangfuzz/script/interpreter.hpp"
#include "hangfuzz/script/launch.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/limits.hpp"
#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::script {
namespace {

namespace fs = std::filesystem;

// As hangfuzz/_launch/real/job_folder.py writes it.
struct Ending {
  int rank;
  std::string kind;
  double time;
  Site site;
  std::string summary;
  std::string detail;
};

void write_job(const Job& job, const Plan& plan, const RealOptions& options) {
  Message settings = Message::of(plan.world_size, options.timeout, options.replay);
  for (const char* name : {"step-time", "steps", "short-epochs", "short-loops", "short-batches"}) {
    settings.add(job.parameters.contains(name) ? job.parameters.at(name) : "");
  }
  for (const Choice& choice : plan.choices) {
    settings.append(Message::of(choice.point, choice.rank, choice.occurrence, as_number(choice.value)));
  }
  write_file(options.folder / "job", settings.bytes());
}

std::vector<Ending> read_endings(const fs::path& folder, int ranks) {
  std::vector<Ending> endings;
  for (int rank = 0; rank < ranks; ++rank) {
    const fs::path path = folder / fmt::format("ending{}", rank);
    if (!fs::exists(path)) continue;
    Message note{read_file(path, limits::document_bytes)};
    endings.push_back({.rank = rank,
                       .kind = std::string{note.text()},
                       .time = note.number<double>(),
                       .site = {intern(note.text()), note.number<std::uint32_t>()},
                       .summary = std::string{note.text()},
                       .detail = std::string{note.text()}});
  }
  return endings;
}

std::set<std::string> read_cuts(const fs::path& path) {
  std::set<std::string> cuts;
  Message texts{fs::exists(path) ? read_file(path, limits::document_bytes) : ""};
  while (!texts.at_end()) cuts.emplace(texts.text());
  return cuts;
}

Finding explain(const std::vector<Ending>& endings, double timeout) {
  const Ending& first = *std::ranges::min_element(endings, {}, &Ending::time);
  const auto place_of = [](const Ending& ending) -> RankCall {
    return {.ranks = RankSet{ending.rank},
            .call = {.op = ending.kind == "fails" ? Op::crash : Op::wait, .site = ending.site}};
  };
  if (first.kind == "unsupported") return {.kind = Verdict::inconclusive, .summary = first.summary};
  Finding finding{.kind = Verdict::hang,
                  .summary = fmt::format("rank {} waited for more than {:g} s", first.rank, timeout),
                  .detail = first.detail,
                  .cause = {place_of(first)}};
  if (first.kind == "fails") {
    finding.kind = Verdict::crash;
    finding.summary = fmt::format("rank {} crashed: {}", first.rank, first.summary);
  }
  std::ranges::transform(endings, std::back_inserter(finding.stuck), place_of);
  return finding;
}

// Real ranks and real NCCL decide these for themselves.
bool can_inject(const Choice& choice) {
  return choice.point != detail::points::slow_rank.name && choice.point != detail::points::run_order.name &&
         !choice.point.starts_with("nccl.") && !choice.point.starts_with("job.") &&
         !choice.point.starts_with("shape_only.");
}

}  // namespace

RealEnding run_real(const Job& job, const Plan& plan, const RealOptions& options) {
  check_job(job);
  if (job.nodes != 1)
    throw BadInput{"a script runs for real on one node only; start more with torchrun itself"};
  RealEnding ending{.dumps = options.folder / "dumps"};
  write_job(job, plan, options);
  fs::create_directory(ending.dumps);
  fs::create_directory(options.folder / "settled");

  const Job ranks = job_of_ranks(job, options.script);
  Startup startup{.command = module_command("_launch.real.launch", python_for(options.script)),
                  .environment = options.script.environment};
  startup.command.insert(
      startup.command.end(),
      {std::string{name_of(job.backend)}, std::to_string(plan.world_size),
       options.script_spawns ? "spawns" : "torchrun", options.share_gpus ? "share" : "own", ranks.target});
  startup.command.insert(startup.command.end(), ranks.arguments.begin(), ranks.arguments.end());
  startup.environment.push_back("HANGFUZZ_REAL_JOB=" + fs::absolute(options.folder).string());
  const int status = reap(start(startup));

  if (const fs::path refusal = options.folder / "refusal"; fs::exists(refusal)) {
    const std::string cause = read_file(refusal, limits::document_bytes);
    fs::remove_all(options.folder);
    throw BadInput{cause};
  }
  fs::remove_all(options.folder / "settled");
  ending.cut = read_cuts(options.folder / "cuts");
  ending.stopped_a_rank = fs::exists(options.folder / "stopped");
  if (const auto endings = read_endings(options.folder, plan.world_size); !endings.empty()) {
    ending.finding = explain(endings, options.timeout);
    if (ending.stopped_a_rank && ending.finding->kind == Verdict::hang) {
      ending.finding->kind = Verdict::inconclusive;
      ending.finding->summary += ", perhaps for a rank that --steps had stopped";
    }
  } else if (status != 0) {
    ending.finding = {.kind = Verdict::inconclusive, .summary = "the job's launcher failed; see its output"};
  }
  if (job.parameters.contains("shrink-model") || job.parameters.contains("shape-only")) {
    ending.notes.emplace_back("the case was found with a shrunken model, and real ranks ran the whole one");
  }
  if (fs::exists(options.folder / "shared-gpus")) {
    ending.notes.emplace_back(
        "ranks shared GPUs, so each was told that the job has several machines, and LOCAL_RANK repeats");
  }
  if (options.script.launch) {
    ending.notes.emplace_back(
        "the launch line ran in the sandbox, so real ranks did not find the files that it prepares");
  }
  for (const Choice& choice : plan.choices) {
    if (can_inject(choice)) continue;
    ending.notes.push_back(fmt::format("the choice at '{}' cannot be put on real ranks", choice.point));
  }
  return ending;
}

}  // namespace hangfuzz::script
