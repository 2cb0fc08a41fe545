// A campaign that is made in parts, by shards or across an interrupt, gives what it gives whole.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "hangfuzz/fuzz/bookmark.hpp"
#include "hangfuzz/fuzz/interrupt.hpp"
#include "hangfuzz/fuzz/merge.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/json.hpp"
#include "support/fuzzing.hpp"
#include "support/temporary_folder.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

void sound(Rank& rank) {
  const auto watch = [&](std::uint32_t line, bool ran) {
    rank.driver().report(detail::LineStatus{{"train.py", line}, "a save", ran});
  };
  watch(1, true);
  watch(2, rank.vary("rare", 0, 0, 1000) == 1000);
  watch(3, false);
  rank.world().barrier();
}

// Two errors at one line. One of them comes with many numbers.
void stops_loudly(Rank& rank) {
  const auto stop_if = [&](bool failed, const std::string& error) {
    if (detail::Simulation* simulation = rank.driver().simulation())
      simulation->set_exit(Site::unknown(), "the traceback of " + error);
    if (failed) throw RankError{error, Site{}, RankError::About::other};
  };
  const auto size = rank.vary("size", 0, 0, 1000);
  stop_if(size > 0, "bad size " + std::to_string(size));
  stop_if(rank.vary("nan", false), "bad loss");
  std::ignore = rank.vary("constant", 1, 1, 1);
  rank.world().barrier();
}

std::vector<fuzz::ShardResult> shards_of(fuzz::Target target, std::uint64_t count) {
  std::vector<fuzz::ShardResult> shards;
  for (std::uint64_t index = 0; index < count; ++index) {
    target.settings.shard = {index, count};
    shards.push_back({std::to_string(index) + ".json", Json(fuzz::run_campaign(target)).get<Result>()});
  }
  return shards;
}

Json without_cases(Result result) {
  for (Finding& finding : result.findings) finding.case_path.clear();
  result.notes.clear();
  return result;
}

TEST(Merge, GivesTheResultOfOneProcess) {
  for (const Body& body : {Body{three_faults}, Body{sound}, Body{stops_loudly}}) {
    const fuzz::Target target = target_of(body, {2, 4}, 1000);
    const Json whole = fuzz::run_campaign(target);
    // With 12, some shards have no block.
    for (const std::uint64_t count : {3, 12}) {
      auto shards = shards_of(target, count);
      std::ranges::reverse(shards);
      shards.push_back(shards.front());
      EXPECT_EQ(Json::diff(whole, fuzz::merge_shards(shards, {})), Json::array());
    }
  }
}

TEST(Merge, ListsEachHandledErrorOnceWithItsTraceback) {
  const HandledErrors handled = fuzz::merge_shards(shards_of(target_of(stops_loudly), 3), {}).handled;
  ASSERT_EQ(handled.errors.size(), 2);
  EXPECT_GT(handled.runs, 100);
  EXPECT_EQ(handled.example, "bad size 1000");
  EXPECT_EQ(handled.errors[0].traceback, "the traceback of bad size 1000");
  EXPECT_EQ(handled.errors[1].traceback, "the traceback of bad loss");
}

TEST(Merge, ListsAsUntriedOnlyWhatNoShardVaried) {
  const auto shards = shards_of(target_of(stops_loudly, {2}, 130), 2);
  EXPECT_FALSE(untried_in(shards[1].result.coverage).kinds.empty());
  EXPECT_EQ(Json(fuzz::merge_shards(shards, {}))["coverage"]["untried"], Json::array());
}

TEST(Merge, ListsOnlyTheLinesThatNoShardRan) {
  const Result merged = fuzz::merge_shards(shards_of(target_of(sound), 3), {});
  ASSERT_EQ(merged.coverage.never_run.size(), 1);
  EXPECT_EQ(merged.coverage.never_run[0].site.line, 3);
}

TEST(Merge, NamesAMissingShard) {
  auto shards = shards_of(target_of(sound), 3);
  shards.erase(shards.begin() + 1);
  const Result merged = fuzz::merge_shards(shards, {});
  EXPECT_EQ(merged.verdict(), Verdict::inconclusive);
  EXPECT_EQ(merged.inconclusive.at(0).summary, "shard 1 of 3 is missing");
}

TEST(Merge, LeavesAMergedResultAsItIsAndAddsNoShardToIt) {
  const auto shards = shards_of(target_of(three_faults), 3);
  const fuzz::ShardResult merged{"merged.json", fuzz::merge_shards(std::span{shards}.first(2), {})};
  EXPECT_EQ(Json::diff(merged.result, fuzz::merge_shards(std::vector{merged}, {})), Json::array());
  const std::vector with_the_last{shards.back(), merged};
  EXPECT_THAT([&] { fuzz::merge_shards(with_the_last, {}); },
              ThrowsMessage<BadInput>(HasSubstr("merged.json is not a shard")));
}

TEST(Merge, RefusesAShardOfAnotherCampaign) {
  auto shards = shards_of(target_of(sound), 2);
  ++shards[1].result.seed;
  EXPECT_THAT([&] { fuzz::merge_shards(shards, {}); },
              ThrowsMessage<BadInput>(HasSubstr("0.json and 1.json are not of one search: their seeds")));
}

fuzz::Target interrupted_target(const TemporaryFolder& folder) {
  fuzz::Target target = target_of(three_faults, {2, 4}, 3000);
  target.settings.cases = folder.path();
  target.settings.jobs = 2;
  // In a process of its own, since an interrupt is never forgotten.
  const auto run_until_interrupted = [&] {
    fuzz::stop_on_interrupt();
    target.settings.on_progress = [](const fuzz::Progress& progress) {
      if (progress.runs > 500 && !fuzz::interrupted()) static_cast<void>(std::raise(SIGINT));
    };
    const Result result = fuzz::run_campaign(target);
    std::_Exit(result.runs < 3000 && !result.findings.empty() ? 0 : 1);
  };
  EXPECT_EXIT(run_until_interrupted(), ::testing::ExitedWithCode(0), "");
  target.settings.resume = true;
  return target;
}

TEST(Resume, GivesTheResultOfAnUnbrokenCampaign) {
  const TemporaryFolder folder;
  const fuzz::Target target = interrupted_target(folder);
  const Result resumed = fuzz::run_campaign(target);
  EXPECT_THAT(resumed.notes, Contains(HasSubstr("resumed after")));
  const Result whole = fuzz::run_campaign(target_of(three_faults, {2, 4}, 3000));
  EXPECT_EQ(Json::diff(without_cases(whole), without_cases(resumed)), Json::array());
  EXPECT_FALSE(fuzz::BookmarkFile{target}.load());
  EXPECT_THAT(fuzz::run_campaign(target).notes, Contains(HasSubstr("nothing to resume")));
}

TEST(Resume, BeginsAgainIfTheLoopHasChanged) {
  const TemporaryFolder folder;
  fuzz::Target target = interrupted_target(folder);
  target.loop.body = sound;
  const Result resumed = fuzz::run_campaign(target);
  EXPECT_THAT(resumed.notes, Contains(HasSubstr("began again")));
  EXPECT_EQ(resumed.verdict(), Verdict::ok);
  EXPECT_EQ(resumed.runs, 3000);
}

TEST(Resume, BeginsAgainIfItsFileIsDamaged) {
  const TemporaryFolder folder;
  const fuzz::Target target = interrupted_target(folder);
  for (const auto& entry : std::filesystem::directory_iterator{folder.path()}) {
    if (entry.path().extension() == ".progress") std::filesystem::resize_file(entry.path(), 40);
  }
  const Result resumed = fuzz::run_campaign(target);
  EXPECT_THAT(resumed.notes, Contains(HasSubstr("began again: cannot read")));
  EXPECT_EQ(resumed.runs, 3000);
}

// Its name is a hash of the campaign, and so part of the format.
TEST(StoredFormats, AProgressFileOfFormat1IsFoundAndOpensWhole) {
  fuzz::Target target = target_of(sound, {2}, 100'000'000);
  target.job.target = "uneven-validation";
  target.settings.cases = HANGFUZZ_SOURCE_DIR "/tests/trace/formats";
  const fuzz::Bookmark saved = fuzz::BookmarkFile{target}.load().value_or(fuzz::Bookmark{});
  EXPECT_EQ(saved.plain_hash, 8293177998662448430U);
  EXPECT_EQ(saved.blocks_begun, 9);
  EXPECT_TRUE(saved.older_order);
  EXPECT_THAT(saved.open_blocks, ::testing::ElementsAre(::testing::Pair(8, 0)));
  EXPECT_EQ(saved.so_far.runs, 1025);
  EXPECT_EQ(saved.so_far.verdict(), Verdict::mismatch);
}

}  // namespace
}  // namespace hangfuzz::testing
