#include "hangfuzz/cli/commands.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <map>

#include "hangfuzz/cli/cluster.hpp"
#include "hangfuzz/cli/completion.hpp"
#include "hangfuzz/cli/doctor.hpp"
#include "hangfuzz/cli/output.hpp"
#include "hangfuzz/cli/progress.hpp"
#include "hangfuzz/cli/project.hpp"
#include "hangfuzz/cli/real_command.hpp"
#include "hangfuzz/cli/recorded.hpp"
#include "hangfuzz/cli/scripts.hpp"
#include "hangfuzz/cli/target.hpp"
#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/fuzz/case_store.hpp"
#include "hangfuzz/fuzz/interrupt.hpp"
#include "hangfuzz/reports/accept.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"

namespace hangfuzz::cli {
namespace {

Result search(fuzz::Target target) {
  fuzz::stop_on_interrupt();
  ProgressLine line{target.job.target};
  target.settings.on_progress = [&](const fuzz::Progress& progress) { line.show(progress); };
  return fuzz::run_campaign(target);
}

Result show_one_run(fuzz::Target target, const Plan& plan) {
  fuzz::stop_on_interrupt();
  target.settings.show_output = true;
  return fuzz::run_once(target, plan);
}

int list_command(const Options& /*options*/) {
  const std::vector<Loop> loops = registered_loops();
  std::size_t width = 0;
  for (const Loop& loop : loops) width = std::max(width, loop.name.size());
  for (const Loop& loop : loops) {
    std::string line = fmt::format("{:{}}  {}  {:10}  {}", loop.name, width, name_of(loop.options.backend),
                                   name_of(loop.options.expect), loop.options.about);
    line.erase(line.find_last_not_of(' ') + 1);
    print(printable(line) + '\n');
  }
  return exit_ok;
}

// A project's settings are for its scripts.
Project project_for(const std::vector<std::string>& target) {
  return !target.empty() && script::is_script(target.front()) ? read_project() : Project{};
}

int run_command(const Options& given) {
  const Project project = project_for(given.operands);
  const Options options = with_settings(given, project.settings);
  const fuzz::Target target = make_target(options, options.operands);
  Result result = show_one_run(target, {.world_size = single_world_size(options, target)});
  if (target.loop.external) reports::accept_findings(result, project.accepted);
  return deliver(std::move(result), options);
}

int fuzz_command(const Options& given) {
  const Project project = project_for(given.operands);
  const Options options = with_settings(given, project.settings);
  const fuzz::Target target = make_target(options, options.operands);
  Result result = search(target);
  if (target.loop.external) reports::accept_findings(result, project.accepted);
  return deliver(std::move(result), options);
}

// The scripts that the project lists, or else the registered loops.
std::vector<fuzz::Target> suite_targets(const Options& options, const Project& project) {
  std::vector<std::string> names = options.operands;
  const auto script_target = [&](const ListedScript& script) {
    fuzz::Target target = make_target(with_settings(options, script.settings), script.command);
    target.loop.options.expect = script.expect;
    return target;
  };
  std::vector<fuzz::Target> targets;
  if (names.empty()) std::ranges::transform(project.scripts, std::back_inserter(targets), script_target);
  if (names.empty() && targets.empty()) {
    // To run the catalogue in their place would pass a project's CI with nothing of its own checked.
    if (project.has_table) {
      throw BadInput{
          "[tool.hangfuzz] in pyproject.toml lists no script: add scripts = [\"train.py\"], or name what to "
          "run"};
    }
    for (const Loop& loop : registered_loops()) names.push_back(loop.name);
  }
  for (const std::string& name : names) {
    const auto listed = std::ranges::find(project.scripts, name, &ListedScript::name);
    if (listed != project.scripts.end() || script::is_script(name)) {
      targets.push_back(script_target(
          listed != project.scripts.end() ? *listed : ListedScript{name, {name}, project.settings}));
    } else {
      targets.push_back(make_target(options, std::vector{name}));
    }
  }
  if (targets.empty()) throw BadInput{"there is no loop to run; define one with HANGFUZZ_LOOP"};
  return targets;
}

int suite_command(const Options& options) {
  const Project project = read_project();
  std::vector<SuiteEntry> suite;
  std::vector<fuzz::Target> targets = suite_targets(options, project);
  for (fuzz::Target& target : targets) {
    const bool too_late = fuzz::interrupted();
    const Verdict expected = target.loop.options.expect;
    // A finding that is expected must come from the whole search, and is not worth a file.
    if (expected != Verdict::ok) {
      target.settings.cases.clear();
      target.settings.shard = {};
    }
    const auto started = std::chrono::steady_clock::now();
    Result result = search(target);
    if (target.loop.external) reports::accept_findings(result, project.accepted);
    suite.push_back(
        {expected, std::move(result), Seconds{std::chrono::steady_clock::now() - started}.count()});
    // That entry keeps the suite from passing. One for each of the rest would bury what was found.
    if (too_late && suite.size() < targets.size()) {
      suite.back().result.notes.push_back(
          fmt::format("{} more of the suite were not started either", targets.size() - suite.size()));
      break;
    }
  }
  return deliver(suite, options);
}

int replay_command(const Options& options) {
  if (options.operands.size() != 1) throw BadInput{"'replay' takes one CASE file"};
  const Case saved = fuzz::load_case(options.operands.front());
  fuzz::Target target = make_target(options, saved.job);
  target.settings.cases.clear();
  std::string command = reports::shell_quote(saved.job.target);
  for (const std::string& argument : saved.job.arguments) command += " " + reports::shell_quote(argument);
  std::cerr << printable(fmt::format("replaying {} on {} ranks", command, saved.plan.world_size)) << '\n';

  if (options.real) return replay_on_real_ranks(saved, options);

  if (options.pdb && !target.loop.external) throw BadInput{"--pdb is for scripts; run a C++ loop under gdb"};
  Result result = show_one_run(target, saved.plan);
  result.command = "replay";
  for (auto* findings : {&result.findings, &result.inconclusive}) {
    for (Finding& finding : *findings) finding.case_path = options.operands.front();
  }
  if (saved.kind != Verdict::ok && result.verdict() != saved.kind) {
    result.notes.push_back(
        fmt::format("when the case was saved, its verdict was '{}': {}", name_of(saved.kind), saved.summary));
  }
  const int status = deliver(result, options);
  if (options.pdb && !result.findings.empty())
    debug_finding(result.findings.front(), target, saved.plan, options);
  return status;
}

int dispatch(const Options& options) {
  const std::map<std::string, int (*)(const Options&)> commands{
      {"list", list_command},
      {"run", run_command},
      {"fuzz", fuzz_command},
      {"suite", suite_command},
      {"replay", replay_command},
      {"diagnose", diagnose_command},
      {"report", report_command},
      {"real", real_command},
      {"merge", merge_command},
      {"doctor", doctor_command},
      {"completion", completion_command},
  };
  reports::check_outputs_writable(options.outputs);
  // Without --cases, a read-only checkout can still be searched: the report then holds each case.
  if (!options.cases.empty() && options.cases != Options{}.cases) check_writable_folder(options.cases);
  return commands.at(options.command)(options);
}

int complain(std::string_view prefix, std::string_view message, int status) {
  std::cerr << prefix << printable(message, Newlines::keep) << '\n';
  return status;
}

}  // namespace

int run_program(int argc, const char* const* argv) {
  // A reader that has gone away must not cost the files that are still to be written. A handler, unlike
  // SIG_IGN, is not inherited by the programs that this one starts.
  static_cast<void>(std::signal(SIGPIPE, [](int /*signal*/) {}));
  try {
    const auto options = parse_arguments(argc, argv);
    return options ? run_beside_other_shards(*options, [&] { return dispatch(*options); }) : exit_ok;
  } catch (const BadInput& error) {
    return complain("error: ", error.what(), exit_bad_input);
  } catch (const Unsupported& error) {
    return complain("inconclusive: ", error.what(), exit_inconclusive);
  } catch (const std::exception& error) {
    return complain("inconclusive: hangfuzz itself failed: ", error.what(), exit_inconclusive);
  }
}

}  // namespace hangfuzz::cli
