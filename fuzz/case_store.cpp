#include "hangfuzz/fuzz/case_store.hpp"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "hangfuzz/fuzz/space.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/json.hpp"

namespace hangfuzz::fuzz {

namespace fs = std::filesystem;

namespace {

// A report breaks its lines at spaces, and a line break inside a string is not JSON.
std::string as_one_word(const Case& saved) {
  std::string word;
  for (const char letter : to_text(saved, -1)) word += letter == ' ' ? "\\u0020" : std::string{letter};
  return word;
}

// One script is one target, however its path is spelt and whatever its environment.
Job in_plain_form(Job job) {
  std::error_code no_folder;
  const fs::path target = fs::path{job.target}.lexically_normal();
  job.target = target.is_absolute() ? target.lexically_proximate(fs::current_path(no_folder)) : target;
  job.environment.clear();
  return job;
}

}  // namespace

Case load_case(const fs::path& path) {
  Case saved;
  read_document(path, "a case", [&](const Json& json) { json.get_to(saved); });
  return saved;
}

std::vector<Case> CaseStore::load() {
  std::set<fs::path> paths;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator{folder_, missing}) {
    if (strcasecmp(entry.path().extension().c_str(), ".json") == 0) paths.insert(entry.path());
  }
  std::vector<Case> cases;
  for (const fs::path& path : paths) {
    try {
      if (Case saved = load_case(path); in_plain_form(saved.job) == in_plain_form(job_))
        cases.push_back(std::move(saved));
    } catch (const BadInput& error) {
      notes_->push_back(fmt::format("a saved case was skipped: {}", error.what()));
    }
  }
  return cases;
}

fs::path CaseStore::path_for(const Finding& finding) const {
  const Identity identity = identity_of(finding);
  std::uint64_t hash = hash_text(to_text(Case{.job = in_plain_form(job_), .kind = identity.kind}));
  for (const std::string& side : identity.sides) hash = hash_text(side, hash);
  if (!identity.error.empty()) hash = hash_text(identity.error, hash);
  return folder_ / fmt::format("{:08x}.json", hash >> 32U);
}

void CaseStore::save(Finding& finding) {
  if (folder_.empty()) return;
  const fs::path path = path_for(finding);
  const Case saved{job_, plan_of(finding.world_size, finding.choices), finding.kind, finding.summary};
  try {
    write_file(path, to_text(saved) + "\n");
    finding.case_path = path.string();
    drafts_.erase(path);
  } catch (const BadInput& error) {
    finding.notes.push_back(fmt::format("the case was not saved ({}); it is {}", error.what(),
                                        as_one_word({job_, saved.plan, saved.kind})));
  }
}

void CaseStore::save_draft(Finding finding) {
  if (folder_.empty()) return;
  const fs::path path = path_for(finding);
  if (std::error_code unreadable; fs::exists(path, unreadable)) return;
  save(finding);
  drafts_.insert(path);
}

void CaseStore::discard_drafts() {
  std::error_code ignored;
  for (const fs::path& path : std::exchange(drafts_, {})) fs::remove(path, ignored);
}

}  // namespace hangfuzz::fuzz
