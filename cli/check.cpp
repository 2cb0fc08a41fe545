#include "hangfuzz/cli/check.hpp"

#include <cstdlib>
#include <iostream>

#include "hangfuzz/cli/target.hpp"
#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/fuzz/loop_sandbox.hpp"
#include "hangfuzz/reports/advice.hpp"
#include "hangfuzz/reports/text.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::detail {
namespace {

std::optional<std::string> check_loop(const Loop& loop, const CheckOptions& options, bool save_cases) {
  fuzz::Target target{.loop = loop,
                      .job = {.target = loop.name,
                              .backend = options.backend.value_or(loop.options.backend),
                              .parameters = options.parameters},
                      .settings = {.sandbox = options.sandbox, .seed = options.seed}};
  const std::vector<int>& sizes = options.ranks.empty() ? loop.options.ranks : options.ranks;
  if (!sizes.empty()) target.settings.world_sizes = sizes;
  if (options.runs != 0) target.settings.runs = options.runs;
  // For a test program that cannot be changed.
  if (std::getenv("HANGFUZZ_NO_SANDBOX") != nullptr) target.settings.sandbox = false;
  if (!save_cases) target.settings.cases.clear();

  Result result = fuzz::run_campaign(target);
  for (const std::string& note : result.notes) {
    if (note.starts_with(fuzz::no_sandbox_warning)) std::cerr << note << '\n';
  }
  if (result.verdict() == Verdict::ok) return std::nullopt;
  // A test program has no command line of ours: the case is for one that links the loop with hangfuzz::main.
  result.program = "YOUR-PROGRAM";
  for (Finding& finding : result.findings) reports::advise(finding);
  return reports::to_text(result, {.coverage = true});
}

}  // namespace

std::optional<std::string> check(std::string_view name, const CheckOptions& options) try {
  return check_loop(cli::find_loop({.target = std::string{name}}), options, true);
} catch (const BadInput& error) {
  return error.what();
}

std::optional<std::string> check(std::function<void(Rank&)> body, const CheckOptions& options) try {
  // A case names its loop, and this one has no name.
  return check_loop({.name = "the loop", .body = std::move(body)}, options, false);
} catch (const BadInput& error) {
  return error.what();
}

}  // namespace hangfuzz::detail
