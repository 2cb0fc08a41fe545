// What a command came to: the input of every report.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hangfuzz/trace/environment.hpp"
#include "hangfuzz/trace/finding.hpp"

namespace hangfuzz {

// What is run, apart from the plan.
struct Job {
  // A loop's name, a script's path, "-m" with the module as the first argument, or a launch line's program.
  std::string target{};
  std::vector<std::string> arguments{};
  Backend backend = Backend::nccl;
  int nodes = 1;  // The ranks are spread evenly over these.
  // A C++ loop's --set values, or the options that shape a script's run.
  std::map<std::string, std::string> parameters{};
  Environment environment{};

  bool operator==(const Job&) const = default;
};

// The parameter that a job has if its target and arguments are a launch line. It names the ranks' script.
inline constexpr const char* launch_parameter = "launch";

// A run that can be made again.
struct Case {
  Job job{};
  Plan plan{};
  Verdict kind = Verdict::ok;  // What it gave when it was saved.
  std::string summary{};
};

struct PointCoverage {
  std::string point{};
  std::string kind{};
  Site site = Site::unknown();
  std::uint64_t reached = 0;  // Runs that visited the point.
  std::uint64_t varied = 0;   // Runs in which it took another value than the real one.
  bool fixed = false;         // The plain runs showed that it has no other value.
};

// A line of the user's on which a hang could turn.
struct WatchedLine {
  Site site = Site::unknown();
  std::string holds{};  // Such as "a collective".
};

struct Coverage {
  std::vector<PointCoverage> points{};
  std::vector<std::string> unreached_kinds{};  // Switched on, but no run came to a point of the kind.
  std::vector<std::string> disabled_kinds{};
  std::vector<int> world_sizes{};
  std::optional<int> exhaustive{};  // Every combination of up to this many faults was run, and is clean.
  std::vector<WatchedLine> never_run{};
};

// What was switched on and reached, and never varied.
struct Untried {
  std::vector<std::string> kinds{};  // None of whose points was varied.
  std::vector<PointCoverage> points{};
};

Untried untried_in(const Coverage& coverage);

// One of the equal parts into which a campaign is divided.
struct Shard {
  std::uint64_t index = 0;
  std::uint64_t count = 1;
  std::uint64_t campaign_runs = 0;  // In a result: the budget of all shards together, or 0 if it is a time.
};

struct HandledError {
  std::string summary{};
  Site site = Site::unknown();
  std::string traceback{};
  std::uint64_t first_run = 0;
  std::vector<AppliedChoice> choices{};  // Of that run.

  [[nodiscard]] std::string identity() const { return to_string(site) + ' ' + error_identity(summary, site); }
};

// Runs that stopped with an error of their own after an injected fault.
struct HandledErrors {
  std::uint64_t runs = 0;
  std::string example{};
  std::vector<HandledError> errors{};  // Each distinct one, by its first run.
};

// Of this program, such as "0.1.0".
std::string_view program_version();

struct Result {
  std::string command{};             // "run", "fuzz", "replay", "real" or "diagnose".
  std::string program = "hangfuzz";  // What to type in order to replay a case.
  Job job{};
  std::uint64_t seed = 1;
  Shard shard{};
  std::uint64_t runs = 0;
  std::uint64_t calls = 0;
  std::uint64_t trace_hash = 0;
  std::vector<Finding> findings{};
  std::vector<Finding> inconclusive{};  // Runs that could not be judged, each with its reason as the summary.
  std::vector<Warning> warnings{};
  Coverage coverage{};
  std::vector<std::string> rules{};  // The rule sets of the groups that were simulated.
  std::vector<std::string> cut{};    // What the runs left out of the job, as the user asked.
  HandledErrors handled{};
  std::vector<std::string> notes{};
  std::shared_ptr<const Trace> trace{};  // Of a single run without a finding, if it was kept.
  std::uint64_t rejoined = 0;            // The runs that ended early, since they had rejoined the plain one.

  void add(Finding finding) {
    (finding.kind == Verdict::inconclusive ? inconclusive : findings).push_back(std::move(finding));
  }

  [[nodiscard]] Verdict verdict() const {
    if (!findings.empty()) return findings.front().kind;
    return inconclusive.empty() ? Verdict::ok : Verdict::inconclusive;
  }
};

struct SuiteEntry {
  Verdict expected = Verdict::ok;
  Result result{};
  double seconds = 0;

  [[nodiscard]] bool passed() const { return result.verdict() == expected; }
};

}  // namespace hangfuzz
