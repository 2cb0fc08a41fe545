#include "hangfuzz/cli/recorded.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "hangfuzz/cli/output.hpp"
#include "hangfuzz/cli/project.hpp"
#include "hangfuzz/fuzz/merge.hpp"
#include "hangfuzz/reports/postmortem.hpp"
#include "hangfuzz/script/script.hpp"

namespace hangfuzz::cli {
namespace {

std::pair<Identity, std::uint64_t> origin_of(const Finding& finding) {
  return {identity_of(finding), finding.first_run};
}

bool is_same_entry(const reports::Report& left, const reports::Report& right) {
  // The shards' machines may differ in settings that the job never meets.
  Job job = left.result.job;
  job.environment = right.result.job.environment;
  return left.expected == right.expected && job == right.result.job;
}

// A project may say where the cases of its scripts go.
std::string cases_for(const Job& job, const Options& options) {
  if (!script::runs_python(job)) return options.cases;
  std::vector<Setting> settings = read_project().settings;
  std::erase_if(settings, [](const Setting& setting) { return setting.flag != "--cases"; });
  return with_settings(options, settings).cases;
}

}  // namespace

int diagnose_command(const Options& options) {
  using dumps::Clocks;
  if (options.operands.empty()) throw BadInput{"'diagnose' takes dumps, or folders that hold them"};
  const std::vector<std::filesystem::path> paths{options.operands.begin(), options.operands.end()};
  const Result result =
      reports::diagnose_files(paths, options.ignore_clocks ? Clocks::ignore : Clocks::trust);
  return deliver(std::vector{reports::report_of(result)}, options);
}

int report_command(const Options& options) {
  if (options.operands.size() != 1) throw BadInput{"'report' takes one RESULT file, as --json writes it"};
  return deliver(reports::read_reports(options.operands.front()), options);
}

int merge_command(const Options& options) {
  if (options.operands.empty()) throw BadInput{"'merge' takes the RESULT files of a search's shards"};
  std::vector<std::vector<reports::Report>> files;
  for (const std::string& path : options.operands) {
    files.push_back(reports::read_reports(path));
    if (!std::ranges::equal(files.back(), files.front(), is_same_entry))
      throw BadInput{
          fmt::format("{} and {} are not shards of one search or suite: their targets or options differ",
                      options.operands.front(), path)};
  }
  std::vector<reports::Report> merged;
  for (std::size_t entry = 0; entry < files.front().size(); ++entry) {
    std::vector<fuzz::ShardResult> shards;
    reports::Report report{.expected = files.front()[entry].expected};
    const bool expects_none = report.expected.value_or(Verdict::ok) == Verdict::ok;
    std::map<std::pair<Identity, std::uint64_t>, reports::Timeline> timelines;
    for (std::size_t file = 0; file < files.size(); ++file) {
      const reports::Report& part = files[file][entry];
      // Every shard of a suite makes the whole search for a finding that is expected.
      if (file > 0 && !expects_none) continue;
      shards.push_back({options.operands[file], part.result});
      shards.back().result.job = shards.front().result.job;  // At most their environments differ.
      report.seconds = std::max(report.seconds, part.seconds);
      for (std::size_t at = 0; at < std::min(part.timelines.size(), part.result.findings.size()); ++at)
        timelines.try_emplace(origin_of(part.result.findings[at]), part.timelines[at]);
    }
    report.result =
        fuzz::merge_shards(shards, expects_none ? cases_for(shards.front().result.job, options) : "");
    report.result.program = options.program;
    for (const Finding& finding : report.result.findings)
      report.timelines.push_back(timelines[origin_of(finding)]);
    merged.push_back(std::move(report));
  }
  return deliver(merged, options);
}

}  // namespace hangfuzz::cli
