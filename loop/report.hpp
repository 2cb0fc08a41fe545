// Not public: what a simulated rank can tell the result. None of it changes how the run goes.
// A new kind is a struct here, and its handler in sim/rank_reports.cpp.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <variant>

#include "hangfuzz/trace/call.hpp"
#include "hangfuzz/trace/finding.hpp"
#include "hangfuzz/trace/test_log.hpp"

namespace hangfuzz::detail {

// Shown once, however many ranks and runs give it.
struct Note {
  std::string text{};
};

// Makes the run inconclusive if it goes wrong. A stuck rank may report it as it is unwound.
struct InconclusiveIfWrong {
  std::string cause{};
};

// Makes the run inconclusive if it does not go wrong. Only the first is kept.
struct InconclusiveIfClean {
  std::string cause{};
  std::string detail{};  // Shown as it is.
};

// A part of the job that the run does not have.
struct LeftOut {
  std::string what{};
};

// The name of the rules by which one of a script's groups works.
struct RuleSet {
  const char* name = "";  // Interned.
};

// A line that a clean result lists, unless some rank of some run says that it ran.
struct LineStatus {
  Site site = Site::unknown();
  std::string holds{};
  bool ran = false;
};

// The run has shown that the point cannot vary after all, so the search is not to hear of it.
struct RetractedPoint {
  std::string name{};
};

// This rank's error may come from a shortened epoch.
struct FailedAfterShortEpoch {};

// This rank is a fork of a snapshot.
struct StartedAtSnapshot {};

// --short-loops has dropped turns of a loop that makes no optimizer step.
struct ShortenedInnerLoop {
  bool makes_calls = false;
};

// The values that one line gave to its reductions in one step. If a change of hash seed alone changes their
// order and not their contents, then real ranks, whose seeds differ, pair unrelated values.
struct Contribution {
  int rank = 0;
  Call call{};
  std::uint64_t order = 0;     // A digest of the values as they came,
  std::uint64_t contents = 0;  // and of the same values sorted.
};

// Adds to the log of the run's tests.
struct TestLogEntry {
  std::function<void(TestLog&)> add_to{};
};

using Report = std::variant<Note, Warning, InconclusiveIfWrong, InconclusiveIfClean, LeftOut, RuleSet,
                            LineStatus, RetractedPoint, FailedAfterShortEpoch, ShortenedInnerLoop,
                            Contribution, TestLogEntry, StartedAtSnapshot>;

}  // namespace hangfuzz::detail
