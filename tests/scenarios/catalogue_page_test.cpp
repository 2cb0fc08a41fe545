// docs/catalogue.md is made from the comment at the top of each scenario. HANGFUZZ_UPDATE_DOCS=1 rewrites it.
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "scenarios/scenarios.hpp"

namespace hangfuzz::testing {
namespace {

constexpr std::array<std::pair<const char*, const char*>, 7> sections{{
    {"start-up", "It freezes at start-up or in the first step"},
    {"training", "It freezes in the middle of training"},
    {"end of an epoch", "It freezes at the end of an epoch"},
    {"evaluation", "It freezes while evaluating, logging or saving"},
    {"end of the job", "It freezes as it is about to end"},
    {"error", "It stops with an error or a timeout"},
    {"wrong results", "It finishes with wrong results"},
}};

constexpr const char* introduction = R"(# Catalogue of hangs

<!-- Generated from scenarios/*.cpp. After a change there: HANGFUZZ_UPDATE_DOCS=1 ctest -R CataloguePage -->

Find what your job does below. Each entry is a small loop in `scenarios/`, with its fix beside it as
`NAME-fixed`. An entry whose command is `run` fails every time. One whose command is `fuzz` passes a plain run,
and needs a variation: a fault, another rank count or a schedule. `hangfuzz suite` checks them all.

The symptoms are what the mechanism gives under the [simulator's rules](model.md). Five come from public reports
of real jobs: `rank0-metric-sync`, `meter-wrong-device`, `amp-skipped-step`, `dataloader-reload` and
`rank0-eval-ddp`. After a mismatch NCCL's behaviour is undefined, so a real job may show something else.

)";

// "// Cause: text", continued on the comment's following lines.
std::map<std::string, std::string> header_of(const Loop& loop) {
  std::ifstream file{std::string{HANGFUZZ_SOURCE_DIR "/"} + loop.site.file};
  std::map<std::string, std::string> fields;
  std::string current;
  for (std::string line; std::getline(file, line) && line.starts_with("// ");) {
    line.erase(0, 2);
    for (const std::string field : {"Section", "Symptom", "Cause", "Fix"}) {
      if (!line.starts_with(" " + field + ": ")) continue;
      current = field;
      line.erase(0, field.size() + 3);
    }
    fields[current] += line;
  }
  EXPECT_EQ(fields.size(), 4) << loop.site.file << " must begin with Section, Symptom, Cause and Fix";
  return fields;
}

std::string anchor_of(std::string title) {
  std::erase(title, ',');
  for (char& letter : title) letter = letter == ' ' ? '-' : static_cast<char>(std::tolower(letter));
  return title;
}

std::string entry_for(const Loop& loop, std::map<std::string, std::string> fields) {
  const bool plainly = run_scenario(loop.name, {loop.options.ranks.at(0)}).finding.has_value();
  std::ostringstream text;
  text << "### " << loop.name << "\n\n"
       << fields["Symptom"] << "\n\n- **Cause:** " << fields["Cause"] << "\n- **Fix:** " << fields["Fix"]
       << "\n- **See it:** `hangfuzz " << (plainly ? "run " : "fuzz ") << loop.name << "` reports a `"
       << name_of(loop.options.expect) << "` ([source](../" << loop.site.file << ")).\n\n";
  return text.str();
}

std::string catalogue_page() {
  std::map<std::string, std::pair<int, std::string>> entries;
  for (const std::string& name : faulty_scenarios()) {
    const Loop loop = scenario(name);
    auto fields = header_of(loop);
    auto& [count, text] = entries[fields["Section"]];
    ++count;
    text += entry_for(loop, fields);
  }

  std::string contents = "| What you see | Entries |\n|---|---|\n";
  std::string body;
  for (const auto& [key, title] : sections) {
    const auto& [count, text] = entries[key];
    contents +=
        std::string{"| ["} + title + "](#" + anchor_of(title) + ") | " + std::to_string(count) + " |\n";
    body += std::string{"## "} + title + "\n\n" + text;
  }
  EXPECT_EQ(entries.size(), sections.size()) << "a scenario names a section that the page does not have";
  body.pop_back();
  return introduction + contents + "\n" + body;
}

TEST(CataloguePage, IsCurrent) {
  constexpr const char* path = HANGFUZZ_SOURCE_DIR "/docs/catalogue.md";
  const std::string page = catalogue_page();
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (std::getenv("HANGFUZZ_UPDATE_DOCS") != nullptr) std::ofstream{path} << page;
  std::ostringstream stored;
  stored << std::ifstream{path}.rdbuf();
  EXPECT_TRUE(stored.str() == page) << "run this test with HANGFUZZ_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace hangfuzz::testing
