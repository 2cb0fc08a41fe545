#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/trace/record.hpp"

namespace hangfuzz::real {

// Why a rank cannot go on, apart from a crash, which its record tells.
enum class Trouble : std::uint8_t { none, overdue, transport, bad_input, unsupported, signal };

// All that a rank tells the hub. Group numbers are the rank's own: indices into `groups`.
struct RankReport {
  RankRecord record{};
  std::vector<GroupRecord> groups{};
  std::vector<AppliedChoice> applied{};
  std::vector<detail::Replica> replicas{};
  // Of the latest uneven all_to_alls, by their index: the input splits, and then the output splits.
  std::map<std::uint64_t, std::vector<std::int64_t>> splits{};
  std::uint64_t calls = 0;
  std::uint64_t pattern = 0;  // A hash of all its calls.
  Trouble trouble = Trouble::none;
  std::string message{};  // About the trouble.
  int signal = 0;         // The one that asked the rank to end.

  [[nodiscard]] bool raises_alarm() const {
    return trouble != Trouble::none || record.state == HostState::crashed;
  }
};

void mark_crashed(RankReport& report, std::string error);

std::string encode(const RankReport& report);
// Throws BadInput for anything that encode() cannot have made in a job of this size.
RankReport decode_report(std::string_view text, int world_size);

}  // namespace hangfuzz::real
