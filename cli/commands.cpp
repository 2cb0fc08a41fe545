#include "hangfuzz/cli/commands.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <map>

#include "hangfuzz/cli/output.hpp"
#include "hangfuzz/cli/progress.hpp"
#include "hangfuzz/cli/real_command.hpp"
#include "hangfuzz/cli/recorded.hpp"
#include "hangfuzz/cli/target.hpp"
#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/fuzz/case_store.hpp"
#include "hangfuzz/fuzz/interrupt.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/trace/errors.hpp"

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
    std::cout << reports::printable(line) << '\n';
  }
  return exit_ok;
}

int run_command(const Options& options) {
  const fuzz::Target target = make_target(options, options.operands);
  return deliver(show_one_run(target, {.world_size = single_world_size(options, target)}), options);
}

int fuzz_command(const Options& options) {
  return deliver(search(make_target(options, options.operands)), options);
}

int suite_command(const Options& options) {
  std::vector<std::string> names = options.operands;
  if (names.empty()) {
    for (const Loop& loop : registered_loops()) names.push_back(loop.name);
  }
  if (names.empty()) throw BadInput{"there is no loop to run; define one with HANGFUZZ_LOOP"};
  std::vector<fuzz::Target> targets;
  targets.reserve(names.size());
  for (const std::string& name : names) targets.push_back(make_target(options, std::vector{name}));

  std::vector<SuiteEntry> suite;
  for (fuzz::Target& target : targets) {
    const Verdict expected = target.loop.options.expect;
    // A finding that is expected must come from the search, and is not worth a file.
    if (expected != Verdict::ok) target.settings.cases.clear();
    const auto started = std::chrono::steady_clock::now();
    Result result = search(std::move(target));
    suite.push_back(
        {expected, std::move(result), Seconds{std::chrono::steady_clock::now() - started}.count()});
  }
  return deliver(suite, options);
}

int replay_command(const Options& options) {
  if (options.operands.size() != 1) throw BadInput{"'replay' takes one CASE file"};
  const Case saved = fuzz::load_case(options.operands.front());
  fuzz::Target target = make_target(options, saved.job);
  target.settings.cases.clear();
  std::string command = saved.job.target;
  for (const std::string& argument : saved.job.arguments) command += " " + argument;
  std::cerr << reports::printable(fmt::format("replaying {} on {} ranks", command, saved.plan.world_size))
            << '\n';

  if (options.real) return replay_on_real_ranks(saved, options);

  Result result = show_one_run(std::move(target), saved.plan);
  result.command = "replay";
  for (auto* findings : {&result.findings, &result.inconclusive}) {
    for (Finding& finding : *findings) finding.case_path = options.operands.front();
  }
  if (saved.kind != Verdict::ok && result.verdict() != saved.kind) {
    result.notes.push_back(
        fmt::format("when the case was saved, its verdict was '{}': {}", name_of(saved.kind), saved.summary));
  }
  return deliver(std::move(result), options);
}

int dispatch(const Options& options) {
  const std::map<std::string, int (*)(const Options&)> commands{
      {"list", list_command},     {"run", run_command},       {"fuzz", fuzz_command},
      {"suite", suite_command},   {"replay", replay_command}, {"diagnose", diagnose_command},
      {"report", report_command}, {"real", real_command},
  };
  return commands.at(options.command)(options);
}

int complain(std::string_view prefix, std::string_view message, int status) {
  std::cerr << prefix << reports::printable(message, reports::Newlines::keep) << '\n';
  return status;
}

}  // namespace

int run_program(int argc, const char* const* argv) {
  // A reader that has gone away must not cost the files that are still to be written. A handler, unlike
  // SIG_IGN, is not inherited by the programs that this one starts.
  static_cast<void>(std::signal(SIGPIPE, [](int /*signal*/) {}));
  try {
    const auto options = parse_arguments(argc, argv);
    return options ? dispatch(*options) : exit_ok;
  } catch (const BadInput& error) {
    return complain("error: ", error.what(), exit_bad_input);
  } catch (const Unsupported& error) {
    return complain("inconclusive: ", error.what(), exit_inconclusive);
  } catch (const std::exception& error) {
    return complain("inconclusive: hangfuzz itself failed: ", error.what(), exit_inconclusive);
  }
}

}  // namespace hangfuzz::cli
