// A real job never freezes silently.
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "hangfuzz/trace/diagnosis.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/json_fields.hpp"
#include "real/jobs.hpp"
#include "real/operations.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

// For a job that must be stuck by then. Its ranks meet first, so that a slow start does not count.
constexpr double short_timeout = 2;

class Ranks : public ::testing::TestWithParam<Backend> {
 protected:
  static Result run(int ranks, Body body, double timeout = generous_timeout) {
    return run_real(GetParam(), ranks, std::move(body), timeout);
  }
  // Runs until the timeout, and holds the finding to the simulator's.
  static Finding stuck_as_simulated(int ranks, const Body& body) {
    const Finding predicted = finding_of(simulate(GetParam(), ranks, body));
    const Finding observed = run(ranks, body, short_timeout).findings.at(0);
    EXPECT_EQ(observed.kind, predicted.kind);
    EXPECT_EQ(observed.summary, predicted.summary);
    EXPECT_EQ(ops_of(observed.cause), ops_of(predicted.cause));
    EXPECT_EQ(ops_of(observed.stuck), ops_of(predicted.stuck));
    return observed;
  }
};

INSTANTIATE_TEST_SUITE_P(Real, Ranks, built_backends(), backend_label);

void reduce_and_read(Rank& rank, const Group& group, Site site = {}) {
  const Buffer values = rank.zeros(2);  // Under NCCL, one float would pair with a barrier and finish.
  group.all_reduce(values, Reduction::sum, site);
  static_cast<void>(values.read(site));
}

TEST_P(Ranks, EveryOperationGivesTheRightValues) {
  for (const int ranks : {1, 4}) {
    EXPECT_EQ(verdict_of(simulate(GetParam(), ranks, every_operation().body)), Verdict::ok);
    EXPECT_EQ(outcome_of(run(ranks, every_operation().body)), "ok");
  }
}

TEST_P(Ranks, AMismatchGetsTheSimulatorsDiagnosis) {
  const Finding finding = stuck_as_simulated(3, [](Rank& rank) {
    reduce_and_read(rank, rank.world());
    rank.id() == 1 ? rank.world().barrier() : reduce_and_read(rank, rank.world());
  });
  EXPECT_EQ(ops_of(finding.cause), "0,2 all_reduce, 1 barrier");
}

// Under NCCL both ranks make both calls, and only the order of their streams shows the cycle.
TEST_P(Ranks, ACycleThroughTwoGroupsIsAHang) {
  const Finding finding = stuck_as_simulated(2, [](Rank& rank) {
    const std::array groups{rank.world(), rank.new_group({0, 1})};
    for (const Group& group : groups) group.barrier();
    groups.at(rank.id()).all_reduce(rank.zeros(2));
    reduce_and_read(rank, groups.at(1 - rank.id()));
  });
  EXPECT_EQ(finding.kind, Verdict::hang);
}

TEST_P(Ranks, ARankThatNeverCreatesTheGroupIsNamed) {
  stuck_as_simulated(2, [](Rank& rank) {
    rank.world().barrier();
    if (rank.id() == 0) rank.new_group({0, 1}).barrier();
    rank.world().barrier();
  });
}

TEST_P(Ranks, AKeyThatNobodySetsIsAHang) {
  stuck_as_simulated(2, [](Rank& rank) { rank.store().get("never"); });
}

TEST_P(Ranks, AddReadsAValueAsPyTorchsStoreDoes) {
  const auto adding_one_to = [](std::vector<std::string> values) -> Body {
    return [values = std::move(values)](Rank& rank) {
      for (const std::string& value : values) {
        rank.store().set("count", value);
        if (rank.store().add("count", 1) != 13) throw std::runtime_error{"a wrong sum for " + value};
      }
    };
  };
  const Body twelves = adding_one_to({"12", "12abc", "12.9", " +12\n", "012"});
  EXPECT_EQ(verdict_of(simulate(GetParam(), 1, twelves)), Verdict::ok);
  EXPECT_EQ(outcome_of(run(1, twelves)), "ok");
  for (const char* value : {"", "abc12", "99999999999999999999"}) {
    const Body body = adding_one_to({value});
    EXPECT_THAT(finding_of(simulate(GetParam(), 1, body)).summary, HasSubstr("does not hold")) << value;
    EXPECT_THAT(outcome_of(run(1, body)), HasSubstr("does not hold")) << value;
  }
}

TEST_P(Ranks, ARankThatLeftIsReportedWithoutWaitingForTheTimeout) {
  const Body body = [](Rank& rank) {
    for (int step = 0; step < 1 + rank.id(); ++step) reduce_and_read(rank, rank.world());
  };
  const Finding finding = run(2, body, 1e6).findings.at(0);
  EXPECT_EQ(ops_of(finding.cause), "1 all_reduce, 0 exit");
  EXPECT_EQ(finding.kind, finding_of(simulate(GetParam(), 2, body)).kind);
}

TEST_P(Ranks, AGroupsOwnTimeoutHolds) {
  const Result result = run(2, [](Rank& rank) {
    const Group hasty = rank.new_group({0, 1}, Seconds{short_timeout});
    hasty.barrier();
    if (rank.id() == 1) rank.sleep(Seconds{1e6});
    hasty.barrier();
  });
  EXPECT_EQ(result.verdict(), Verdict::timeout);
  EXPECT_EQ(ops_of(result.findings.at(0).cause), "0 barrier, 1 absent");
}

TEST_P(Ranks, ARankThatDiesIsNamed) {
  const auto outcome_if_rank_1 = [](const std::function<void()>& dies) {
    return outcome_of(run(3, [&](Rank& rank) {
      rank.world().barrier();
      if (rank.id() == 1) dies();
      rank.world().barrier();
    }));
  };
  EXPECT_EQ(outcome_if_rank_1([] { kill(getpid(), SIGKILL); }), "crash: rank 1 crashed: killed by SIGKILL");
  EXPECT_EQ(outcome_if_rank_1([] { std::abort(); }), "crash: rank 1 crashed: killed by SIGABRT");
  EXPECT_EQ(outcome_if_rank_1([] { kill(getpid(), SIGTERM), std::this_thread::sleep_for(Seconds{1e3}); }),
            "crash: rank 1 crashed: killed by SIGTERM");
  EXPECT_EQ(outcome_if_rank_1([] { _exit(7); }), "crash: rank 1 crashed: its process exited with status 7");
  EXPECT_EQ(outcome_if_rank_1([] { throw std::runtime_error{"no data"}; }), "crash: rank 1 crashed: no data");
}

TEST_P(Ranks, AFrozenProcessDoesNotFreezeTheWatchdog) {
  const Result result = run(
      2,
      [](Rank& rank) {
        rank.world().barrier();
        if (rank.id() == 1) kill(getpid(), SIGSTOP);
        rank.world().barrier();
      },
      short_timeout);
  EXPECT_EQ(result.verdict(), Verdict::timeout);
  EXPECT_EQ(ops_of(result.findings.at(0).cause), "0 barrier, 1 absent");
}

TEST_P(Ranks, ReplicasThatDifferAreADivergence) {
  const Result result =
      run(3, [](Rank& rank) { rank.replicated("weight", rank.buffer({rank.id() == 2 ? 1.0 : 0.0})); });
  EXPECT_EQ(result.verdict(), Verdict::divergence);
}

TEST_P(Ranks, AChoiceIsInjectedAndReported) {
  const Loop loop{.body = [](Rank& rank) {
    for (int step = 0; step < 3; ++step) {
      if (!rank.vary("skip", false)) reduce_and_read(rank, rank.world());
    }
  }};
  EXPECT_EQ(outcome_of(run_real(loop, {.backend = GetParam()}, {2})), "ok");
  const Choice skip{"skip", 1, 2, true};
  const Finding finding = run_real(loop, {.backend = GetParam()}, {2, {skip}}).findings.at(0);
  EXPECT_EQ(ops_of(finding.cause), "0 all_reduce, 1 exit");
  EXPECT_EQ(finding.choices.at(0).choice, skip);
}

TEST_P(Ranks, TheRecordIsBoundedAndCanBeDiagnosedLater) {
  const Loop loop{.body = [](Rank& rank) {
    const Group alone = rank.world().split(rank.id(), 0);
    for (int step = 0; step < 2500; ++step) alone.all_reduce(rank.zeros(1));
    if (rank.id() == 0) rank.world().barrier();
  }};
  const Scratch scratch;
  const real::Options options = options_for(GetParam(), scratch);
  const Result result = real::run(loop, {.backend = GetParam()}, {2}, options);
  EXPECT_EQ(result.calls, 5003);

  Trace saved;
  read_document(
      std::filesystem::directory_iterator { options.records } -> path(), "a record",
      [&](const Json& json) {
        check_format(json, 1);
        json_fields::read(json, "trace", saved);
      });
  EXPECT_EQ(saved.ranks.at(1).events.size(), 2048);
  EXPECT_EQ(diagnose(saved).value().summary, result.findings.at(0).summary);
}

TEST_P(Ranks, BadInputIsRefused) {
  EXPECT_THROW(run(0, [](Rank&) {}), BadInput);
  EXPECT_THROW(run(100'000, [](Rank&) {}), BadInput);
  EXPECT_THROW(run(2, [](Rank& rank) { static_cast<void>(rank.parameter("undeclared")); }), BadInput);
  EXPECT_THAT(outcome_of(run(2, [](Rank& rank) { rank.world().broadcast(rank.zeros(1), 9); })),
              HasSubstr("the root 9 is outside"));
}

TEST(Module, OneThatIsMissingIsNamed) {
  const Result result =
      real::run({.body = [](Rank&) {}}, {}, {2}, {.module = "/nowhere/libhangfuzz_nccl.so"});
  EXPECT_THAT(outcome_of(result), StartsWith("inconclusive: the nccl back end cannot be loaded: /nowhere/"));
}

}  // namespace
}  // namespace hangfuzz::testing
