#include <algorithm>
#include <numeric>
#include <random>

#include "hangfuzz/reports/fold.hpp"
#include "hangfuzz/reports/report.hpp"
#include "hangfuzz/trace/diagnosis.hpp"
#include "reports/results.hpp"

namespace hangfuzz::testing {
namespace {

using namespace reports;

// A row for each line: the first letter of each lane's op, or a dot; capitals are marked.
std::string picture_of(const Result& result) {
  const Timeline timeline = report_of(result).timelines.at(0);
  std::string picture;
  for (const Lane& lane : timeline.lanes) picture += to_string(lane.ranks) + "|";
  for (const auto& row : rows_of(timeline)) {
    picture += ' ';
    for (const Cell* cell : row) {
      const char letter = cell == nullptr ? '.' : name_of(timeline.calls[cell->call].call.op).front();
      picture +=
          cell != nullptr && cell->mark != Mark::none ? static_cast<char>(std::toupper(letter)) : letter;
    }
  }
  return picture;
}

TEST(Timeline, HasALaneForEachGroupOfLikeRanks) {
  EXPECT_EQ(picture_of(result_of(Backend::gloo, 64,
                                 [](Rank& rank) {
                                   rank.world().all_reduce(rank.zeros(1));
                                   if (rank.id() == 5) rank.world().reduce(rank.zeros(1), 0);
                                   rank.world().barrier();
                                 })),
            "0-4,6-63|5| aa BR");
}

TEST(Timeline, JoinsASendToItsRecvWhicheverRanksOfTheLanesMakeThem) {
  EXPECT_EQ(picture_of(result_of(Backend::gloo, 4,
                                 [](Rank& rank) {
                                   const int peer = 3 - rank.id();
                                   rank.id() < 2 ? rank.world().send(rank.zeros(1), peer)
                                                 : rank.world().recv(rank.zeros(1), peer);
                                   rank.world().barrier();
                                 })),
            "0-1|2-3| sr bb");
}

TEST(Timeline, KeepsEachLanesOrderWhenTheyCross) {
  EXPECT_EQ(picture_of(result_of(Backend::gloo, 2,
                                 [](Rank& rank) {
                                   const Group other = rank.new_group({0, 1});
                                   const Buffer value = rank.zeros(1);
                                   const Work first = rank.id() == 0 ? rank.world().async().barrier()
                                                                     : other.async().all_reduce(value);
                                   rank.id() == 0 ? other.all_reduce(value) : rank.world().barrier();
                                   first.wait();
                                 })),
            "0|1| nn b. aa .b");
}

std::vector<std::uint64_t> unfold(std::span<const FoldedLine> lines,
                                  std::span<const std::uint64_t> signatures) {
  std::vector<std::uint64_t> rows;
  while (!lines.empty()) {
    const FoldedLine head = lines.front();
    lines = lines.subspan(1);
    const auto end =
        std::ranges::find_if(lines, [&](const FoldedLine& line) { return line.depth <= head.depth; });
    const auto body =
        head.repeats == 0 ? std::vector{signatures[head.row]} : unfold({lines.begin(), end}, signatures);
    for (std::size_t i = 0; i < std::max<std::size_t>(head.repeats, 1); ++i)
      rows.insert(rows.end(), body.begin(), body.end());
    lines = {end, lines.end()};
  }
  return rows;
}

TEST(Fold, NestsStepsWithinEpochs) {
  std::vector<std::uint64_t> rows;
  for (int epoch = 0; epoch < 10; ++epoch) {
    for (int step = 0; step < 300; ++step) rows.insert(rows.end(), {1, 2, 3});
    rows.push_back(4);
  }
  const auto lines = fold(rows);
  ASSERT_EQ(lines.size(), 6);
  EXPECT_EQ(lines[0].repeats, 10);
  EXPECT_EQ(lines[1].repeats, 300);
}

TEST(Fold, LosesNothing) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random{seed};
    std::vector<std::uint64_t> rows(random() % 200);
    for (auto& row : rows) row = random() % (2 + (seed % 3));
    ASSERT_EQ(unfold(fold(rows), rows), rows) << "seed " << seed;
  }
}

// The last rank parts from the others at the last call. If the calls never repeat, nothing folds.
std::string page_for(int ranks, int calls, bool repeating) {
  Trace trace{.groups = {{.name = "world", .members = std::vector<int>(ranks)}}};
  std::iota(trace.groups[0].members.begin(), trace.groups[0].members.end(), 0);
  RankRecord record{.state = HostState::blocked};
  for (int index = 0; index < calls; ++index) {
    const int kind = repeating ? index % 4 : index;
    record.place = {.op = Op::all_reduce,
                    .group = 0,
                    .count = kind + 1,
                    .sequence = index + 1U,
                    .site = {HANGFUZZ_SOURCE_DIR "/tests/reports/timeline_test.cpp", kind + 1U}};
    record.events.push_back({.call = record.place,
                             .index = index + 0U,
                             .progress = index + 1 < calls ? Progress::completed : Progress::pending});
  }
  trace.ranks.assign(ranks, record);
  trace.ranks.back().events.back().call.op = trace.ranks.back().place.op = Op::barrier;
  Finding finding = diagnose(trace).value_or(Finding{});
  finding.trace = std::make_shared<const Trace>(std::move(trace));
  return to_html(std::vector{report_of(Result{.findings = {finding}})});
}

void check_page_size(int ranks) {
  const std::string folded = page_for(ranks, 10'000, true);
  EXPECT_TRUE(has(folded, "2,499 times"));
  EXPECT_LT(folded.size(), 50'000);
  const std::string unfolded = page_for(ranks, 10'000, false);
  EXPECT_TRUE(has(unfolded, R"(<tr class="cause">)"));
  EXPECT_LT(unfolded.size(), 2'000'000);
  ::testing::Test::RecordProperty("bytes",
                                  std::to_string(folded.size()) + " and " + std::to_string(unfolded.size()));
}

TEST(Page, IsSmallFor10000Calls) { check_page_size(8); }
TEST(LongPage, IsSmallFor1024RanksBy10000Calls) { check_page_size(1024); }

}  // namespace
}  // namespace hangfuzz::testing
