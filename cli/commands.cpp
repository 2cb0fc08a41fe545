#include "hangfuzz/cli/commands.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <map>

#include "hangfuzz/cli/cluster.hpp"
#include "hangfuzz/cli/completion.hpp"
#include "hangfuzz/cli/doctor.hpp"
#include "hangfuzz/cli/fitting.hpp"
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
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/script/launch.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"

namespace hangfuzz::cli {
namespace {

void complete_for_script(Result& result, const Subject& subject, const Project& project) {
  if (!script::runs_python(subject.job)) return;
  const auto& launch = subject.script.launch;
  if (launch && !launch->gap.empty()) result.cut.push_back(launch->gap);
  reports::accept_findings(result, project.accepted);
}

// What is to be searched, before anything has been started for it.
struct Search {
  Options options;
  std::vector<std::string> words;
  std::optional<Verdict> expected{};  // By default, what a loop declares.
};

// With the verdict that is expected of it.
std::pair<Result, Verdict> search(const Search& asked, const Project& project) {
  const Options& options = asked.options;
  const std::string& title = asked.words[asked.words.front() == "-m" && asked.words.size() > 1 ? 1 : 0];
  ProgressLine line;
  script::Settings settings = script_settings(options);
  settings.environment = {line.environment()};
  settings.on_wait = [&] { line.show(title, {}); };
  const Subject subject = make_subject(options, asked.words, settings);
  fuzz::stop_on_interrupt();
  Verdict expected = Verdict::ok;
  const auto search = [&](fuzz::Target target) {
    if (options.command == "suite") expected = asked.expected.value_or(target.loop.options.expect);
    // A finding that is expected must come from the whole search, and is not worth a file.
    if (expected != Verdict::ok) {
      target.settings.cases.clear();
      target.settings.shard = {};
    }
    target.settings.on_progress = [&](const fuzz::Progress& done) { line.show(title, done); };
    return fuzz::run_campaign(target);
  };
  Result result = search_fitted(options, subject, search, [&](const std::string& news) {
    line.erase();
    std::cerr << printable(fmt::format("{}: {}", title, news)) << '\n';
  });
  complete_for_script(result, subject, project);
  return {std::move(result), expected};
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
  // Programs read the rows alone.
  if (::isatty(STDOUT_FILENO) != 0)
    print("Each loop's name, its backend, and the verdict that 'suite' expects of it:\n");
  for (const Loop& loop : loops) {
    std::string line = fmt::format("{:{}}  {}  {:10}  {}", loop.name, width, name_of(loop.options.backend),
                                   name_of(loop.options.expect), loop.options.about);
    line.erase(line.find_last_not_of(' ') + 1);
    print(printable(line) + '\n');
  }
  return exit_ok;
}

// A project's settings are for its scripts.
Project project_for(const Options& options) {
  const bool is_python =
      !options.operands.empty() && is_python_target(options.operands.front(), options.after_dashes);
  return is_python ? read_project() : Project{};
}

int run_command(const Options& given) {
  constexpr double seconds_that_are_soon = 30;
  const Project project = project_for(given);
  const Options options = with_settings(given, project.settings);
  Subject subject = make_subject(options, options.operands, script_settings(options));
  if (subject.script.launch) std::cerr << subject.script.launch->output;
  if (!options.whole && !options.steps && !options.short_epochs && !options.short_loops)
    subject.script.allowance = seconds_that_are_soon;
  const fuzz::Target target = make_target(options, subject);
  Result result = show_one_run(target, {.world_size = single_world_size(options, target)});
  complete_for_script(result, subject, project);
  return deliver(std::move(result), options);
}

int fuzz_command(const Options& given) {
  const Project project = project_for(given);
  const Options options = with_settings(given, project.settings);
  return deliver(search({options, options.operands}, project).first, options);
}

// The scripts that the project lists, or else the registered loops.
std::vector<Search> suite_searches(const Options& options, const Project& project) {
  std::vector<std::string> names = options.operands;
  const auto of_script = [&](const ListedScript& script) {
    Search listed{with_settings(options, script.settings), script.command, script.expect};
    listed.options.after_dashes = true;
    if (script::is_script(script.command.front()))
      script::check_job({.target = script.command.front(),
                         .arguments = {script.command.begin() + 1, script.command.end()}});
    return listed;
  };
  std::vector<Search> searches;
  if (names.empty()) std::ranges::transform(project.scripts, std::back_inserter(searches), of_script);
  if (names.empty() && searches.empty()) {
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
    if (listed != project.scripts.end() || is_python_target(name, false)) {
      searches.push_back(of_script(
          listed != project.scripts.end() ? *listed : ListedScript{name, {name}, project.settings}));
    } else {
      find_loop({.target = name});
      searches.push_back({options, {name}});
    }
  }
  if (searches.empty()) throw BadInput{"there is no loop to run; define one with HANGFUZZ_LOOP"};
  return searches;
}

int suite_command(const Options& options) {
  const Project project = read_project();
  std::vector<SuiteEntry> suite;
  const std::vector<Search> searches = suite_searches(options, project);
  for (const Search& asked : searches) {
    const bool too_late = fuzz::interrupted();
    const auto started = std::chrono::steady_clock::now();
    auto [result, expected] = search(asked, project);
    suite.push_back(
        {expected, std::move(result), Seconds{std::chrono::steady_clock::now() - started}.count()});
    // That entry keeps the suite from passing. One for each of the rest would bury what was found.
    if (too_late && suite.size() < searches.size()) {
      suite.back().result.notes.push_back(
          fmt::format("{} more of the suite were not started either", searches.size() - suite.size()));
      break;
    }
  }
  return deliver(suite, with_settings(options, project.settings));
}

int replay_command(const Options& options) {
  if (options.operands.size() != 1) throw BadInput{"'replay' takes one CASE file"};
  const Case saved = fuzz::load_case(options.operands.front());
  std::cerr << printable(fmt::format("replaying {} on {}", reports::describe(saved.job),
                                     reports::counted(saved.plan.world_size, "rank")))
            << '\n';

  if (options.real) return replay_on_real_ranks(saved, options);
  const Subject subject = make_subject(options, saved.job);
  fuzz::Target target = make_target(options, subject);
  target.settings.cases.clear();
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
    debug_finding(result.findings.front(), target, saved.plan, subject.script);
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
