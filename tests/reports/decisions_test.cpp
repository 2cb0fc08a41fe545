// How each form shows the deciding test, lines in libraries, and the tests that a search turned.
#include "hangfuzz/reports/decisions.hpp"

#include <nlohmann/json.hpp>

#include "hangfuzz/reports/keys.hpp"
#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/reports/text.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/json.hpp"
#include "hangfuzz/trace/origins.hpp"
#include "reports/results.hpp"

namespace hangfuzz::testing {
namespace {

using namespace reports;

constexpr const char* source = R"(for epoch in range(3):
    improved = loss < best
    if improved:
        dist.all_reduce(loss)
    trainer.fit(model)
)";

Site in_library(const char* line) {
  Site site{"best.py", 5};
  site.library = line;
  return site;
}

Result split_at(std::vector<Decision> decided, const char* step = "") {
  provide_source("best.py", source);
  Finding finding{.kind = Verdict::mismatch,
                  .world_size = 4,
                  .summary = "the calls differ",
                  .choices = {{.choice = {.point = "p", .value = true},
                               .kind = "branch",
                               .site = in_library("lib/a.py:1")}},
                  .decided = std::move(decided),
                  .cause = {{RankSet{0}, {.op = Op::all_reduce, .site = Site{"best.py", 4}.via(step)}},
                            {RankSet::of(std::vector{1, 2, 3}),
                             {.op = Op::barrier, .site = in_library("lib/loop.py:77")}}}};
  advise(finding);
  return {.command = "run", .job = {.target = "best.py"}, .runs = 1, .findings = {finding}};
}

std::vector<Decision> two_tests() {
  const RankSet rest = RankSet::of(std::vector{1, 2, 3});
  return {{RankSet{0}, {"best.py", 3}, true},
          {rest, {"best.py", 3}, false},
          {RankSet{0}, {"best.py", 2}, true, "loss is 0.48, best is 0.49"},
          {rest, {"best.py", 2}, false, "loss is <0.52>, best is 0.49"}};
}

std::vector<Decision> library_test() {
  return {{RankSet{2}, in_library("lib/stop.py:12"), true},
          {RankSet{0}, in_library("lib/stop.py:12"), false}};
}

TEST(Decisions, ACallInALibraryShowsTheLibrariesThatLedToIt) {
  Result result = split_at({});
  Site& site = result.findings[0].cause[1].call.site;
  site.library = "comm/native.py:5";
  site.frames =
      "loop/fit.py:9 in fit\ncontextlib.py:81 in inner\nloop/fit.py:20 in step\nloop/hooks.py:3 in call\n"
      "metric/auc.py:7 in compute\ncomm/api.py:2 in gather\ncomm/native.py:5 in gather\n"
      "torch/distributed/c10d.py:1 in barrier\n";
  const std::vector<std::string> lines{"comm/native.py:5", "comm/api.py:2", "metric/auc.py:7",
                                       "loop/hooks.py:3"};
  EXPECT_EQ(library_lines(site), lines);
  EXPECT_TRUE(has(to_text(result), "in comm/native.py:5"));
  EXPECT_TRUE(has(to_text(result), "from metric/auc.py:7"));
}

TEST(Decisions, LeadTheText) {
  const std::string text = to_text(split_at(two_tests()));
  EXPECT_TRUE(has(text, R"(NCCL

The test that splits the ranks
   --> best.py:3
  3 | if improved:
    | ^^^ rank 0: true
    | ^^^ ranks 1-3: false
  A control run confirms it: when all ranks take one outcome of this test, the finding goes away.
  help: make the ranks agree at this test.)"));
  EXPECT_TRUE(has(text, R"(Where the ranks first parted
   --> best.py:2
  2 | improved = loss < best
    | ^^^ rank 0: true (loss is 0.48, best is 0.49)
)"));
  EXPECT_EQ(text.find("help:"), text.rfind("help:"));
  EXPECT_FALSE(has(to_text(split_at({})), "control run"));
}

TEST(Decisions, KeepAFixThatIsBetterThanAgreeing) {
  const std::string text = to_text(split_at(two_tests(), origin::ddp_buffers));
  EXPECT_TRUE(has(text, "help: make the ranks agree"));
  EXPECT_TRUE(has(text, "help: to run the model on only some ranks"));
  EXPECT_LT(text.rfind("help:"), text.find("Where the ranks first parted"));
}

TEST(Decisions, AreNotQuotedAgainAboveTheCalls) {
  const std::string text = to_text(split_at(two_tests()));
  EXPECT_EQ(text.find("if improved:"), text.rfind("if improved:")) << text;
  EXPECT_TRUE(has(text, "dist.all_reduce(loss)"));
}

TEST(Decisions, ShowALibrarysLineWithTheUsers) {
  const std::string text = to_text(split_at(library_test()));
  EXPECT_TRUE(has(text, "--> lib/stop.py:12 via best.py:5\n  5 | trainer.fit(model)\n"));
  EXPECT_TRUE(has(text, "help: the test is in a library"));
  EXPECT_TRUE(has(text, "^^^ ranks 1-3: barrier\n    |         in lib/loop.py:77\n"));
}

TEST(Decisions, AreWhereEveryFormPoints) {
  const std::vector own{report_of(split_at(two_tests()))};
  const Json result = parse_json(to_sarif(own))["runs"][0]["results"][0];
  EXPECT_EQ(result["locations"][0]["physicalLocation"]["region"]["startLine"], 3);
  std::vector<int> related;
  for (const Json& place : result["relatedLocations"])
    related.push_back(place["physicalLocation"]["region"]["startLine"]);
  EXPECT_EQ(related, (std::vector{2, 4, 5, 5}));
  EXPECT_TRUE(to_github(own).starts_with("::error file=best.py,line=3,"));
  EXPECT_TRUE(has(to_github(own), "::notice file=best.py,line=4,"));
  EXPECT_TRUE(has(to_junit(own), "message=\"the calls differ; the ranks split at best.py:3"));
  const std::string page = to_html(own);
  EXPECT_TRUE(has(page.substr(page.find("<mark>"), 20), "<i>3</i>"));
  EXPECT_TRUE(has(page, "loss is &#60;0.52&#62;"));

  const std::vector library{report_of(split_at(library_test()))};
  EXPECT_TRUE(to_github(library).starts_with("::error file=best.py,line=5,"));
  for (const auto form : {to_sarif, to_github, to_junit, to_html})
    EXPECT_TRUE(has(form(library), "lib/stop.py:12"));
}

TEST(Decisions, SurviveSavingWithTheirSource) {
  Result result = split_at(library_test());
  provide_source("far.py", "if a < b:\n");
  result.findings[0].decided.push_back({RankSet{1}, {"far.py", 1}, true, "a is 1, b is 2"});
  const std::string text = to_text(result);
  const std::string saved = to_saved(std::vector{report_of(result)});
  EXPECT_EQ(parse_json(saved)["findings"][0]["decided"][0],
            parse_json(
                R"({"ranks": "2", "site": "best.py:5", "library_site": "lib/stop.py:12", "outcome": true})"));
  provide_source("far.py", "");
  EXPECT_EQ(to_text(from_saved(saved)), text);
  EXPECT_FALSE(Json(split_at({}).findings[0]).contains("decided"));
}

TEST(Decisions, AreNoPartOfAKeyOrAnIdentity) {
  const Finding decided = split_at(two_tests()).findings[0];
  Finding bare = split_at({}).findings[0];
  bare.cause[1].call.site.library = "";
  EXPECT_EQ(key_of(decided), key_of(bare));
  EXPECT_EQ(identity_of(decided), identity_of(bare));
}

TEST(Turns, AreCountedByTestAndShownByLine) {
  const auto turn = [](const char* name, std::uint32_t line, std::uint64_t varied) {
    return PointCoverage{name, "branch", {"best.py", line}, 9, varied};
  };
  Result result{
      .command = "fuzz",
      .job = {.target = "best.py"},
      .runs = 9,
      .coverage = {
          .points = {turn("branch.test:aa:0:up::best.py", 2, 1), turn("branch.test:aa:1:up::best.py", 2, 2),
                     turn("branch.test:aa:2:up::best.py", 2, 0),
                     turn("branch.test:bb:0:up:0,1:best.py", 3, 0),
                     turn("branch.test:cc:0:up:*:best.py", 4, 1), turn("branch.counter:dd:5000", 5, 1)}}};
  const std::string text = to_text(result, {.coverage = true});
  EXPECT_TRUE(has(text, "2 tests can differ by rank: 1 was turned"));
  EXPECT_TRUE(has(text, "2 tests can change later in a run, on all ranks together: each was turned"));
  EXPECT_TRUE(has(text, "9            3  best.py:2"));
  EXPECT_TRUE(has(text, "untried: 2 turns of tests at best.py:2 and best.py:3\n"));
  EXPECT_FALSE(has(text + to_html(std::vector{report_of(result)}), ":up:"));
  result.coverage.points[3].varied = 1;
  EXPECT_TRUE(has(to_text(result, {.coverage = true}), "2 tests can differ by rank: each was turned"));
}

}  // namespace
}  // namespace hangfuzz::testing
