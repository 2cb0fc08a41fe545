// The comparisons and truth tests that the ranks of a run have made.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "hangfuzz/trace/site.hpp"

namespace hangfuzz {

struct TestOperand {
  double number = 0;
  bool whole = false;
  bool distinctive = false;  // An equal number is surely the same value, whatever its name.
};

struct TestVisit {
  std::uint64_t number = 0;  // Among the rank's visits to this test, from 0.
  std::uint64_t order = 0;   // Among all visits of the run.
  std::uint64_t steps = 0;   // That the rank had ended.
  bool outcome = false;
  std::uint64_t passes = 0;  // The backward passes and the calls that the rank had made.
  std::uint64_t calls = 0;
  std::int64_t period = 0;   // If set, what is compared is the left operand's remainder by this.
  std::uint64_t origin = 0;  // For a count of an array's true elements: a digest of what it follows.
  std::optional<std::array<TestOperand, 2>> operands{};
};

struct LoggedTest {
  Site site = Site::unknown();
  std::string file{};
  std::string comparison{};  // "lt", "le", "gt", "ge", "eq" or "ne".
  std::array<std::string, 2> names{};
  bool ends_loop = false;
  std::map<int, std::vector<TestVisit>> visits{};  // By rank.
};

struct TestLog {
  std::map<std::string, LoggedTest> tests{};  // By key.
  std::uint64_t visits = 0;
  // Numbers that some rank gave the others, each with the passes that it had made.
  std::set<std::pair<double, std::uint64_t>> sent{};
  std::set<std::string> library_files{};  // Those whose tests matter.
  bool read_the_host = false;             // The job's code has read a clock, or free memory or disk.
  bool skipped_steps = false;             // A counter has leapt to its last value.
};

}  // namespace hangfuzz
