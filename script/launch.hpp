// A launch line. hangfuzz/_launch/line/founder.py runs it, and is the other end.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/script/script.hpp"

namespace hangfuzz::sandbox {
class Supervisor;
struct KeptFiles;
}  // namespace hangfuzz::sandbox

namespace hangfuzz::script {

// What a line has come to where it starts its ranks.
struct Launch {
  std::string python{};
  std::string script{};  // For the user.
  int ranks = 0;         // 0 if the line does not say.
  int nodes = 1;
  int may_use_gpus = 0;  // Those of a whole node, if the line takes as many as it finds.
  std::string gap{};     // What of the line is left out.
  std::string output{};
  std::vector<std::string> words{};  // What each rank runs, as a job's target and arguments.
  std::vector<std::string>
      environment{};  // "NAME=value", or NAME alone to remove it, over this process's own.
  std::shared_ptr<const sandbox::KeptFiles> files{};
  std::shared_ptr<sandbox::Supervisor> holder_of_files{};
};

// On the PATH, or else in that folder.
std::optional<std::string> find_program(const std::string& name, const std::filesystem::path& also_in);

// Whether a launch line can begin with this word.
bool is_program(const std::string& word);

// Runs the job's target and arguments. Null if they are a script that starts no launcher. Throws BadInput if
// no rank starts.
std::shared_ptr<const Launch> run_launch_line(const Job& job, const Settings& settings);

std::string python_for(const Settings& settings);

// The job, with what its ranks run in the place of its launch line.
Job job_of_ranks(Job job, const Settings& settings);

}  // namespace hangfuzz::script
