#include "hangfuzz/cli/project.hpp"

#include <gmock/gmock.h>

#include <regex>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "support/temporary_folder.hpp"

namespace hangfuzz::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string clean_project = R"([tool.hangfuzz]
ranks = [3, 4]
backend = "gloo"
seed = 7
step-time = 2.5
steps = 20
short-epochs = 5
shape-only = 1_000_000
shrink-model = true
allow-network = true
no-vary = ["amp", "stream"]
accept = ["hang-2c3dfd63"]
scripts = [
  { path = "my jobs/entraînement.py", args = ["--Out_Dir", "A b"], steps = 9, expect = "hang" },
  { module = "Lab.train_it", shrink-model = false, no-vary = [] },
]
)";

class ProjectFile : public ::testing::Test {
 protected:
  ProjectFile() { std::filesystem::current_path(folder_.path()); }
  ~ProjectFile() override { std::filesystem::current_path(before_); }

  static Project read(const std::string& text) {
    write_file("pyproject.toml", text);
    return read_project();
  }

  static std::string refusal_of(const std::string& text) {
    try {
      read(text);
    } catch (const BadInput& error) {
      return error.what();
    }
    return "it was accepted";
  }

  static Options options_for(std::vector<const char*> words, std::span<const Setting> settings) {
    words.insert(words.begin(), "hangfuzz");
    return with_settings(parse_arguments(static_cast<int>(words.size()), words.data()).value(), settings);
  }

  static void expect_clean_meaning(const Project& project) {
    EXPECT_THAT(project.accepted, ElementsAre("hang-2c3dfd63"));
    ASSERT_EQ(project.scripts.size(), 2U);
    EXPECT_THAT(project.scripts[0].command, ElementsAre("my jobs/entraînement.py", "--Out_Dir", "A b"));
    EXPECT_THAT(project.scripts[1].command, ElementsAre("-m", "Lab.train_it"));
    EXPECT_EQ(project.scripts[0].expect, Verdict::hang);
    const Options first = options_for({"suite"}, project.scripts[0].settings);
    EXPECT_EQ(first.ranks + " " + first.backend, "3,4 gloo");
    EXPECT_EQ(std::tuple(first.seed, first.step_time, first.steps, first.short_epochs, first.shape_only),
              std::tuple(7U, 2.5, 9U, 5U, 1'000'000U));
    EXPECT_TRUE(first.shrink_model && first.allow_network);
    EXPECT_THAT(first.no_vary, ElementsAre("amp", "stream"));
    const Options second = options_for({"suite"}, project.scripts[1].settings);
    EXPECT_EQ(second.steps, 20U);
    EXPECT_TRUE(!second.shrink_model && second.no_vary.empty());
  }

 private:
  testing::TemporaryFolder folder_;
  std::filesystem::path before_ = std::filesystem::current_path();
};

TEST_F(ProjectFile, MeansTheSameHoweverItWasSaved) {
  const std::vector<std::pair<std::string, std::string>> changes{
      {"\n", "\n"},
      {"\n", "\r\n"},
      {"^\\[tool", "\xEF\xBB\xBF[tool"},
      {"tool.hangfuzz", "Tool.HangFuzz"},
      {"ranks", "RANKS"},
      {"path", "Path"},
      {"gloo", " GLOO "},
      {"amp", "AMP"},
      {"\"hang", "\"Hang"},
      {"-(time|epochs|only|model|network|vary)", "_$1"},
      {"\\[3, 4\\]", "'3, 4'"},
      {"= 7", "= '7'"},
      {"true", "'True'"},
  };
  for (const auto& [from, to] : changes) {
    SCOPED_TRACE(to);
    expect_clean_meaning(read(std::regex_replace(clean_project, std::regex{from}, to)));
  }
}

TEST_F(ProjectFile, MayHaveAnInlineTableOverSeveralLines) {
  expect_clean_meaning(read(clean_project + "[tool.other]\nsources = {\n  a = 1,\n}\n"));
}

TEST_F(ProjectFile, YieldsToTheCommandLineButNotToTheScriptsArguments) {
  const Project project = read(clean_project);
  const Options options =
      options_for({"run", "--seed=2", "--shrink-model=false", "train.py", "--steps", "1"}, project.settings);
  EXPECT_EQ(std::tuple(options.ranks, options.seed, options.shrink_model, options.steps),
            std::tuple("3", 2U, false, 20U));
}

TEST_F(ProjectFile, NamesEachMistakeWithItsLine) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"[tool.hangfuzz]\nsead = 5", ":2: hangfuzz has no setting 'sead'; did you mean 'seed'?"},
      {"[tool.hangfuzz]\nscripts = [{path = 'a.py', arg = 1}]", ":2: hangfuzz has no setting 'arg'"},
      {"[tool.hangfuz]\nruns = 5", "nothing reads [tool.hangfuz]"},
      {"[tools.hangfuzz]\nruns = 5", "nothing reads [tools.hangfuzz]"},
      {"[hangfuzz]\nruns = 5", "nothing reads [hangfuzz]"},
      {"[tool.hangfuzz]\nno-vary = []\nno_vary = []", "'no-vary' is given twice"},
      {"[tool.hangfuzz]\n[tool.Hangfuzz]", "spelt in two ways"},
      {"[tool.hangfuzz]\n\nruns = -1", ":3: in 'runs': --runs takes a whole number"},
      {"[tool.hangfuzz]\nruns = [1, 2]", ":2: a string or a number"},
      {"[tool.hangfuzz]\nranks = '2 3'", ":2: in 'ranks'"},
      {"[tool.hangfuzz]\nvary = ['apm']", "did you mean 'amp'"},
      {"[tool.hangfuzz]\nshrink-model = 2", "takes true or false"},
      {"[tool.hangfuzz]\nruns = 'unclosed", "pyproject.toml:2"},
      {"\xFF\xFE[", "UTF-16"},
  };
  for (const auto& [text, message] : mistakes) EXPECT_THAT(refusal_of(text), HasSubstr(message));
  EXPECT_TRUE(read("[tool.honggfuzz]\nthreads = 2\n[project.scripts]\nhangfuzz = 'a:b'").settings.empty());
}

TEST_F(ProjectFile, RefusesWhatPassesTheLimits) {
  const auto repeated = [](const std::string& text, int times) {
    std::string all;
    while (times-- > 0) all += text;
    return all;
  };
  EXPECT_THAT(refusal_of(repeated("# filler\n", 500'000)), HasSubstr("limit of 4 MiB"));
  for (const std::string& deep : {repeated("a.", 500'000) + "a = 1", "[" + repeated("',\\'.", 500'000) + "a]",
                                  "a = " + repeated("[\n", 500'000), "a = " + repeated("{a = ", 500'000)}) {
    EXPECT_THAT(refusal_of(deep), HasSubstr("nested deeper than the limit of 64"));
  }
  const std::string prose = repeated("[It's so.", 100);
  EXPECT_EQ(
      refusal_of("a = \"\"\"\n\"" + prose + "\"\"\"\" # " + prose + "\nb = [" + repeated("1.5, ", 100) + "]"),
      "it was accepted");
}

}  // namespace
}  // namespace hangfuzz::cli
