// The phrases that all formats share. None is escaped yet.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::reports {

template <class T>
std::span<const T> first(const std::vector<T>& all, std::size_t most) {
  return {all.data(), all.size() < most ? all.size() : most};
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// "12,345", and "1 run" or "12,345 runs".
std::string with_commas(std::uint64_t number);
std::string counted(std::uint64_t number, std::string_view noun);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// "broadcast f32[8] from rank 0".
std::string describe(const Call& call);
// The same, with the group if it is not the world, and whether the ranks are still connecting.
std::string describe(const RankCall& side);
// The same for a side of the cause; in a divergence, which value its ranks end with.
std::string describe(const Finding& finding, const RankCall& side);
// "train.py:40", or for a line in a library "lightning/loop.py:123 via train.py:40".
std::string place_of(const Site& site);
// The lines in libraries that tell how they came to make a call, innermost first: the last of each package,
// and then of each further file, up to a few. Torch's own are left out.
std::vector<std::string> library_lines(const Site& site);
// Why a library made the call at this site; empty if the user's own line did.
std::string reason_for(const Site& site);
std::string describe(const Warning& warning);
// "train.py --epochs 3", with the arguments quoted as for a shell.
std::string describe(const Job& job);
// The same, but of a launch line only its program and its script.
std::string headline_of(const Job& job);
// "rank 1's gradients overflow at step 3".
std::string describe(const AppliedChoice& applied);
// "rank 1 waits for rank 0".
std::string describe(const Wait& wait);
// What the choice rests on and the switch that turns it off; empty if it rests on nothing.
std::string caveat_of(const AppliedChoice& applied);
// "train.py, 4 ranks, NCCL, run 17".
std::string setting_of(const Result& result, const Finding& finding);
// ", in shard 2 of 8 alone", and a sentence on what to do about it. Both are empty for a whole campaign.
std::string only_in(Shard shard);
std::string caveat_of(Shard shard);
// "untried: restart, slow, 'data.size'". Empty if a search varied all that it reached.
std::string untried_of(const Result& result);
// "nothing found in 200 runs of train.py (51,200 calls)", and what is untried.
std::string conclusion_of(const Result& result);
// "expected hang, but nothing found in ...".
std::string missed_expectation(const Result& result, Verdict expected);
// Sentences on the tests turned, the rank counts searched, and the kinds of variation that were not.
std::vector<std::string> remarks_on(const Coverage& coverage);
// What a result does not cover: the other shards, what was cut from the job and, if nothing was found,
// the lines that never ran.
struct Unchecked {
  std::string text{};
  Site site = Site::unknown();
};
std::vector<Unchecked> unchecked_in(const Result& result);
// The summary, the deciding tests, the choices, the sides, the hint and the replay command, a line each: for
// a CI service.
std::string brief_of(const Result& result, const Finding& finding);
// "rank 0: broadcast f32[8] from rank 0 (DDP broadcasts buffers in forward)".
std::string label_of(const Finding& finding, const RankCall& side);
// Empty if no case was saved.
std::string replay_command(const Result& result, const Finding& finding);

// The calls at which the ranks first went different ways.
const std::vector<RankCall>& first_sides(const Finding& finding);
// The side whose line is the likeliest one to change: the smallest. Null if no side has a line.
const RankCall* chief_side(const Finding& finding);
// Where a CI service is to put the finding: the deciding test, or else the chief side. May be unknown.
Site chief_site(const Finding& finding);
// The heading over Finding::cause.
std::string_view title_of_cause(const Finding& finding);
inline constexpr std::string_view title_of_slip =
    "Where they slip out of step: these calls look alike, so they pair";

}  // namespace hangfuzz::reports
