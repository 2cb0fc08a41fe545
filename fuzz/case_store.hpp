#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::fuzz {

// Throws BadInput, naming the file and what is wrong with it.
Case load_case(const std::filesystem::path& path);

// One job's cases in a folder. A finding has one file, so finding it again adds none. Trouble with the folder
// is noted, and never costs a finding. With an empty path it does nothing.
class CaseStore {
 public:
  CaseStore(std::filesystem::path folder, Job job, std::vector<std::string>& notes)
      : folder_(std::move(folder)), job_(std::move(job)), notes_(&notes) {}

  // In the order of their names.
  std::vector<Case> load();
  // Sets the finding's case_path.
  void save(Finding& finding);
  // Saves a finding that has not been shrunk yet, in case the campaign is killed. It replaces nothing.
  void save_draft(Finding finding);
  // Removes the drafts that save() has not replaced.
  void discard_drafts();

 private:
  [[nodiscard]] std::filesystem::path path_for(const Finding& finding) const;

  std::filesystem::path folder_;
  Job job_;
  std::vector<std::string>* notes_;
  std::set<std::filesystem::path> drafts_;
};

}  // namespace hangfuzz::fuzz
