#include "hangfuzz/reports/text.hpp"

#include <algorithm>

#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/trace/origins.hpp"
#include "reports/results.hpp"

namespace hangfuzz::testing {
namespace {

using namespace reports;

const bool provided = provide_source("train.py", R"(def main():
    for epoch in range(3):
        loss.backward()
        if rank == 0:
            for batch in loader:
                model(batch)
        dist.barrier()
)");

void evaluate_on_rank_zero(Rank& rank) {
  rank.world().all_reduce(rank.zeros(1024), Reduction::sum, Site{"train.py", 3}.via(origin::ddp_gradients));
  if (rank.id() == 0)
    rank.world().broadcast(rank.zeros(8), 0, Site{"train.py", 6}.via(origin::ddp_buffers_no_grad));
  rank.world().barrier({"train.py", 7});
}

TEST(Text, ReadsLikeACompilersDiagnostic) {
  Result result = result_of(Backend::nccl, 4, evaluate_on_rank_zero);
  result.findings.at(0).case_path = "my cases/1.json";
  EXPECT_EQ(to_text(result), R"(error[mismatch]: rank 0 calls broadcast where ranks 1-3 call barrier
  in test, 4 ranks, NCCL

   --> train.py:6
  2 | for epoch in range(3):
  4 |     if rank == 0:
  5 |         for batch in loader:
  6 |             model(batch)
    |             ^^^ rank 0: broadcast f32[8] from rank 0
    |                 DDP broadcasts buffers in forward, even without gradients
  7 |     dist.barrier()
    |     ^^^ ranks 1-3: barrier
  help: to evaluate on only some ranks, call the inner module (model.module) and not the DDP wrapper

Last calls that the ranks agreed on
  #1  all_reduce f32[1024]  train.py:3  DDP all-reduces gradients in backward

First disagreement
      rank 0                        |  ranks 1-3
  #2  broadcast f32[8] from rank 0  |  barrier
      train.py:6                    |  train.py:7

Where the ranks end up, if these calls never finish
  ranks 0-3  barrier  train.py:7

note: on GPUs, NCCL does not check this and its behaviour is undefined: the job may freeze, crash or
      use wrong data, and some ranks may run on, so stack traces can point at later lines
replay: hangfuzz replay 'my cases/1.json'

mismatch: 1 finding in 1 run of test (9 calls)
)");
}

TEST(Text, LeadsWithTheSlipWhereThereIsOne) {
  Result result = result_of(Backend::nccl, 2, evaluate_on_rank_zero);
  result.findings.at(0).slip = {{RankSet{0}, {.op = Op::all_reduce, .site = {"train.py", 3}}}};
  const std::string text = to_text(result);
  EXPECT_TRUE(has(text, "NCCL\n\n   --> train.py:3\n"));
  EXPECT_TRUE(has(text, "only shows at a later call.\n  help: "));
  EXPECT_TRUE(has(text, "Where they slip out of step"));
  EXPECT_TRUE(has(text, "First disagreement"));
}

TEST(Text, LeadsWithTheStuckCallIfThereIsNoCause) {
  Result result = result_of(Backend::nccl, 2, evaluate_on_rank_zero);
  result.findings.at(0).cause.clear();
  EXPECT_TRUE(has(to_text(result), "NCCL\n\n   --> train.py:7\n"));
}

TEST(Text, LeadsWithTheCallsIfTheSourceIsMissing) {
  Result result = result_of(Backend::nccl, 2, evaluate_on_rank_zero);
  for (RankCall& side : result.findings.at(0).cause) side.call.site = {"gone.py", 1};
  const std::string text = to_text(result);
  EXPECT_TRUE(has(text, "NCCL\n\nFirst disagreement\n"));
  EXPECT_TRUE(has(text, "gone.py:1\n  help: "));
  EXPECT_EQ(text.find("First disagreement"), text.rfind("First disagreement"));
}

TEST(Text, HasTheSourceTheHelpAndTheTablesInJunit) {
  Result result = result_of(Backend::nccl, 2, evaluate_on_rank_zero);
  result.command = "fuzz";
  result.coverage.world_sizes = {2};
  const std::string junit = to_junit(std::vector{report_of(result)});
  EXPECT_LT(junit.find("model(batch)"), junit.find("  help: "));
  EXPECT_LT(junit.find("  help: "), junit.find("Last calls"));
  EXPECT_TRUE(has(junit, "Last calls"));
  EXPECT_TRUE(has(junit, "What the search covered"));
}

Result clean_search() {
  Result result{.command = "fuzz",
                .job = {.target = "train.py"},
                .runs = 9,
                .calls = 90,
                .warnings = {{.summary = "a risk", .key = "k"}},
                .coverage = {.points = {{.point = "amp.overflow", .kind = "amp", .reached = 9, .varied = 3},
                                        {.point = "loss.nan", .kind = "nan", .reached = 9}},
                             .unreached_kinds = {"stream", "io"},
                             .disabled_kinds = {"nfs"},
                             .world_sizes = {2, 3}},
                .cut = {"the job was stopped after 3 steps"}};
  for (const std::uint32_t line : {7U, 6U, 5U, 4U})
    result.coverage.never_run.push_back({{"train.py", line}, "a save"});
  return result;
}

TEST(Text, SaysSoIfASearchOfManyRanksVariedNothing) {
  Result result = clean_search();
  result.runs = 1;
  result.coverage.world_sizes = {8};
  const std::string text = to_text(result);
  EXPECT_NE(text.find("not checked: any variation, since plain runs used up the budget"), std::string::npos)
      << text;
  EXPECT_NE(text.find("-n, since most bugs"), std::string::npos) << text;
}

TEST(Text, GivesEachDoubtAboutACleanResultInBrief) {
  EXPECT_EQ(to_text(clean_search()),
            R"(warning: a risk. To accept this, add "k" to tool.hangfuzz.accept in pyproject.toml
cut: the job was stopped after 3 steps
not checked: 4 lines that never ran: train.py:7 (a save), train.py:6 (a save), train.py:5 (a save)
             and 1 more, which --coverage lists
not checked: the variations listed as untried below; raise --runs or --time
not varied: nfs (switched off); stream, io (no run reached a place to vary them)
note: searched at -n 2-3; --coverage shows what was varied, and where
ok: nothing found in 9 runs of train.py (90 calls); untried: nan
)");
}

TEST(Text, GivesTheTablesOfACleanResultOnRequest) {
  const std::string text = to_text(clean_search(), {.coverage = true});
  EXPECT_TRUE(has(text, "amp.overflow"));
  EXPECT_TRUE(has(text, "train.py:4  a save  if rank == 0:"));
  EXPECT_FALSE(has(text, "--coverage"));
}

TEST(Text, GivesWhatAPassingEntryOfASuiteLeftOut) {
  const std::vector<Report> suite{{.result = clean_search(), .expected = Verdict::ok}};
  EXPECT_TRUE(has(to_text(suite), "cut: the job was stopped"));
  EXPECT_TRUE(has(to_text(suite), "4 lines that never ran"));
}

TEST(Text, FitsAScreenWhenEveryRankDoesSomethingElse) {
  const Result result = result_of(Backend::gloo, 1024, [](Rank& rank) {
    const auto line = static_cast<std::uint32_t>(rank.id() + 1);
    rank.world().all_reduce(rank.zeros(rank.id() + 1), Reduction::sum, {"train.py", line});
  });
  const std::string text = to_text(result);
  EXPECT_LT(std::ranges::count(text, '\n'), 40) << text;
  EXPECT_TRUE(has(text, "and 1,018 more groups"));
}

TEST(Text, NamesTheSwitchForAnAssumption) {
  const auto body = [](Rank& rank) {
    const Point point{
        .name = "end", .kind = "stream", .story = "rank {rank} runs dry", .assumption = "it can run dry"};
    if (!rank.vary(point, false)) rank.world().barrier();
  };
  const auto outcome = simulate(Backend::gloo, 2, body, {{.point = "end", .rank = 1, .value = true}});
  Finding finding = finding_of(outcome);
  finding.choices = outcome.applied;
  const std::string text = to_text(Result{.findings = {finding}});
  EXPECT_TRUE(has(text, "rank 1 runs dry"));
  EXPECT_TRUE(has(text, "it can run dry"));
  EXPECT_TRUE(has(text, "--no-vary stream"));
}

TEST(Text, GivesTheCoverageAndTheReasonOfAnInconclusiveRun) {
  const Result result{
      .command = "fuzz",
      .job = {.target = "train.py"},
      .runs = 1200,
      .inconclusive = {{.kind = Verdict::inconclusive, .summary = "symmetric memory is not simulated"}},
      .coverage = {.points = {{.point = "amp.overflow", .kind = "amp", .reached = 1200, .varied = 37}},
                   .unreached_kinds = {"stream"}}};
  const std::string text = to_text(result, {.coverage = true});
  EXPECT_TRUE(has(text, "inconclusive: symmetric memory is not simulated"));
  EXPECT_TRUE(has(text, "amp.overflow  amp          1,200           37"));
  EXPECT_TRUE(has(text, "never reached: stream"));
}

TEST(Text, ReportsOnlyTheUnexpectedEntriesOfASuiteInFull) {
  const Result faulty = result_of(Backend::nccl, 2, evaluate_on_rank_zero);
  const std::vector<Report> suite{{.result = faulty, .expected = Verdict::mismatch},
                                  {.result = faulty, .expected = Verdict::ok},
                                  {.expected = Verdict::ok}};
  const std::string text = to_text(suite);
  EXPECT_TRUE(has(text, "mismatch, expected ok"));
  EXPECT_NE(text.find("error["), std::string::npos);
  EXPECT_EQ(text.find("error["), text.rfind("error["));
  EXPECT_TRUE(text.ends_with("2 passed, 1 failed\n"));
}

TEST(Text, HoldsEscapesOnlyWhereItPutsColour) {
  Result result = result_of(Backend::nccl, 2, evaluate_on_rank_zero);
  result.findings.at(0).summary = result.findings.at(0).detail = result.job.target = "\x1b]0;title\a";
  EXPECT_FALSE(has(to_text(result), "\x1b"));
  EXPECT_TRUE(has(to_text(result, {.color = true}), "\x1b[1;31merror[mismatch]"));
  EXPECT_FALSE(has(to_text(result, {.color = true}), "\x1b]"));
}

TEST(Escape, SpellsOutWhatIsNotText) {
  EXPECT_EQ(printable("caf\xc3\xa9 \xf0\x9f\x94\xa5"), "caf\xc3\xa9 \xf0\x9f\x94\xa5");
  EXPECT_EQ(printable("\xff \xc0\xaf \xed\xa0\x80 \xe2\x82"), R"(\xff \xc0\xaf \xed\xa0\x80 \xe2\x82)");
  EXPECT_EQ(printable("a\r\nb\xc2\x9b"), "a\\x0d\\nb\\u009b");
  EXPECT_EQ(escape_markup("<a href=\"x\">&'"), "&#60;a href=&#34;x&#34;&#62;&#38;&#39;");
  EXPECT_EQ(shorten("\xc3\xa9\xc3\xa9\xc3\xa9\xc3\xa9\xc3\xa9\xc3\xa9", 5), "\xc3\xa9\xc3\xa9...");
}

TEST(Escape, QuotesAWordForTheShell) {
  EXPECT_EQ(shell_quote("build/bin/hangfuzz"), "build/bin/hangfuzz");
  EXPECT_EQ(shell_quote(""), "''");
  EXPECT_EQ(shell_quote("it's $(x)"), R"('it'\''s $(x)')");
  EXPECT_EQ(shell_quote("a\n'b"), R"($'a\012\047b')");
}

TEST(Text, ALongTracebackOfAnErrorThatIsNoFindingLosesItsMiddle) {
  Result result{.command = "fuzz", .runs = 1};
  std::string& traceback = result.handled.errors.emplace_back().traceback;
  for (int line = 10; line < 40; ++line) traceback += "frame " + std::to_string(line) + '\n';
  const std::string text = to_text(result);
  EXPECT_TRUE(has(text, "frame 15\n  18 lines left out; --frames shows all\n  | frame 34"));
  EXPECT_TRUE(has(text, "frame 39"));
  EXPECT_TRUE(has(to_text(result, {.frames = true}), "frame 25"));
}

TEST(Sources, QuotesOnlyFilesThatAreNamedLikeSource) {
  Sources sources;
  EXPECT_EQ(sources.line({HANGFUZZ_SOURCE_DIR "/tests/reports/results.hpp", 1}), "#pragma once");
  EXPECT_EQ(sources.line({HANGFUZZ_SOURCE_DIR "/CMakeLists.txt", 1}), "");
  EXPECT_EQ(sources.line({"train.py", 4'000'000'000}), "");
}

}  // namespace
}  // namespace hangfuzz::testing
