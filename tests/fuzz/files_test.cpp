// C++ loops and the user's files.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "hangfuzz/trace/files.hpp"
#include "support/fuzzing.hpp"
#include "support/temporary_folder.hpp"

namespace hangfuzz::testing {
namespace {

fuzz::Target briefly(Body body) { return target_of(std::move(body), {2}, 20); }

class LoopFiles : public ::testing::Test {
 protected:
  [[nodiscard]] int saved_epoch() const {
    int epoch = 0;
    std::ifstream{checkpoint_} >> epoch;
    return epoch;
  }

  void train_from(Rank& rank, int first_epoch) const {
    for (int epoch = first_epoch; epoch < 3; ++epoch) {
      for (int step = 0; step < 20; ++step) rank.world().all_reduce(rank.buffer({1.0}));
      if (rank.id() == 0) write_file(checkpoint_, std::to_string(epoch + 1));
      rank.world().barrier();
    }
  }

  TemporaryFolder folder_;
  std::filesystem::path checkpoint_ = folder_.path() / "saved" / "last";
};

TEST_F(LoopFiles, TheUsersStayAsTheyAreAndEachRunStartsFromThem) {
  write_file(checkpoint_, "1");
  fuzz::Target target = briefly([&](Rank& rank) {
    if (saved_epoch() != 1) throw std::runtime_error{"this is another run's checkpoint"};
    train_from(rank, 1);
    if (saved_epoch() != 3) throw std::runtime_error{"rank 0's checkpoint is not there"};
  });
  target.settings.disabled_kinds = {"restart"};
  const Result result = fuzz::run_campaign(target);
  EXPECT_EQ(result.verdict(), Verdict::ok);
  EXPECT_EQ(result.handled.runs, 0);
  EXPECT_EQ(saved_epoch(), 1);
}

TEST_F(LoopFiles, ASingleRunSaysHowToKeepThem) {
  fuzz::Target target = briefly([&](Rank& rank) { train_from(rank, 0); });
  target.settings.show_output = true;
  EXPECT_THAT(fuzz::run_once(target, {}).notes, ::testing::Contains(::testing::HasSubstr("--no-sandbox")));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
  target.settings.sandbox = false;
  EXPECT_THAT(fuzz::run_once(target, {}).notes, ::testing::IsEmpty());
  EXPECT_EQ(saved_epoch(), 3);
}

TEST_F(LoopFiles, WithNoSandboxToBeHadTheLoopRunsWithAWarning) {
  const std::string usual = std::filesystem::temp_directory_path();
  setenv("TMPDIR", (folder_.path() / "missing").c_str(), 1);
  const Result result = fuzz::run_campaign(briefly([&](Rank& rank) { train_from(rank, 0); }));
  setenv("TMPDIR", usual.c_str(), 1);
  EXPECT_EQ(result.verdict(), Verdict::ok);
  EXPECT_THAT(result.notes, ::testing::Contains(::testing::HasSubstr("ran on your real files")));
  EXPECT_EQ(saved_epoch(), 3);
}

TEST_F(LoopFiles, RanksRaceOnThem) {
  // Rank 0 comes first in a plain run.
  const auto body = [&](Rank& rank) {
    if (rank.id() == 0) write_file(checkpoint_, "1");
    rank.world().all_reduce(rank.zeros(1 + saved_epoch()));
  };
  const Finding finding = fuzz::run_campaign(briefly(body)).findings.at(0);
  EXPECT_EQ(finding.choices.at(0).kind, "schedule");
}

TEST_F(LoopFiles, AResumeThatOnlyRank0MakesIsFoundByARestart) {
  const auto body = [&](Rank& rank) { train_from(rank, rank.id() == 0 ? saved_epoch() : 0); };
  const fuzz::Target target = briefly(body);
  EXPECT_EQ(fuzz::run_campaign(target).findings.at(0).choices.at(0).kind, "restart");
  for (const char* point : {"job.killed", "job.rerun"})
    EXPECT_EQ(fuzz::run_once(target, {2, {{point, no_rank, 0, true}}}).verdict(), Verdict::hang) << point;

  const Result fixed = fuzz::run_campaign(briefly([&](Rank& rank) { train_from(rank, saved_epoch()); }));
  EXPECT_EQ(fixed.verdict(), Verdict::ok);
  EXPECT_THAT(fixed.coverage.unreached_kinds, ::testing::Not(::testing::Contains("restart")));
}

TEST_F(LoopFiles, ABrokenResumeIsACrashAndARefusalIsNot) {
  const Result broken = fuzz::run_campaign(briefly([&](Rank& rank) {
    if (saved_epoch() != 0) throw std::runtime_error{"bad checkpoint"};
    train_from(rank, 0);
  }));
  EXPECT_EQ(choices_of(broken.findings.at(0)), "job.killed@-1#0=true");

  const Result refusing = fuzz::run_campaign(briefly([&](Rank& rank) {
    if (std::filesystem::exists(checkpoint_)) throw std::runtime_error{"the output is there already"};
    train_from(rank, 0);
  }));
  EXPECT_EQ(refusing.verdict(), Verdict::ok);
  EXPECT_EQ(refusing.handled.errors.size(), 1);
}

}  // namespace
}  // namespace hangfuzz::testing
