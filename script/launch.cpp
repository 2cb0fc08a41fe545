#include "hangfuzz/script/launch.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "hangfuzz/sandbox/supervisor.hpp"
#include "hangfuzz/script/processes.hpp"
#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::script {
namespace {

// The founder speaks often, and has a patience of its own for the line.
constexpr double founders_patience = 600;

// Such as train.py, or a Python file with no extension and no first line to say what runs it.
bool is_python_source(const std::string& target) {
  if (!is_script(target)) return false;
  if (target == "-m" || target.ends_with(".py") || target.find(".py::") != std::string::npos) return true;
  std::string first_line;
  std::getline(std::ifstream{target}, first_line);
  if (first_line.starts_with("#!")) return first_line.find("python") != std::string::npos;
  return !first_line.starts_with("\177ELF") && !target.ends_with(".sh");
}

std::unique_ptr<sandbox::Supervisor> sandbox_for_line() {
  try {
    return std::make_unique<sandbox::Supervisor>();
  } catch (const sandbox::Unavailable& error) {
    throw BadInput{
        fmt::format("a launch line needs the sandbox, even with --no-sandbox: {}. Name the script "
                    "as you would for torchrun",
                    error.what())};
  }
}

Message last_words_of(Channel& founder, const Settings& settings) {
  try {
    for (;;) {
      std::optional<Message> message = founder.receive();
      if (!message) throw BadInput{fmt::format("'{}' could not load the hangfuzz package", default_python())};
      throw_if_error(*message);
      if (message->verb() != "waiting") return *std::move(message);
      if (settings.on_wait) settings.on_wait();
    }
  } catch (const Channel::Shortage& shortage) {
    throw BadInput{
        fmt::format("stopped the launch line before any rank had started, since {}", shortage.what)};
  } catch (const Channel::Silence&) {
    throw Unsupported{"the Python process that runs the launch line does not answer"};
  }
}

}  // namespace

std::optional<std::string> find_program(const std::string& name, const std::filesystem::path& also_in) {
  namespace fs = std::filesystem;
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream folders{fmt::format("{}:{}", path == nullptr ? "" : path, also_in.string())};
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path file = fs::path{folder} / name;
    if (std::error_code error;
        !folder.empty() && fs::is_regular_file(file, error) && ::access(file.c_str(), X_OK) == 0)
      return file;
  }
  return std::nullopt;
}

bool is_program(const std::string& word) {
  if (std::error_code error; std::filesystem::is_regular_file(word, error)) return true;
  if (find_program(word, std::filesystem::path{default_python()}.parent_path())) return true;
  // These have stand-ins.
  return word == "srun" || word == "sbatch" || word == "mpirun" || word == "mpiexec";
}

std::shared_ptr<const Launch> run_launch_line(const Job& job, const Settings& settings) {
  const bool is_source = is_python_source(job.target);
  if (is_source) check_job(job);
  if (is_source && !settings.sandbox) return nullptr;
  auto launch = std::make_shared<Launch>();
  try {
    launch->holder_of_files = sandbox_for_line();
  } catch (const BadInput&) {
    if (is_source) return nullptr;  // The run says what to do about it.
    throw;
  }
  sandbox::Supervisor& sandbox = *launch->holder_of_files;

  auto [channel, far_end] = Channel::open(founders_patience);
  Startup startup{.command = module_command("_launch.line.founder"),
                  .environment = settings.environment,
                  .link = far_end.get()};
  startup.environment.push_back(sandbox.environment());
  startup.command.insert(
      startup.command.end(),
      {sandbox.spare_path(), job.backend == Backend::nccl ? "1" : "0", settings.allow_network ? "1" : "0",
       std::to_string(settings.patience), is_source ? "1" : "0", job.target});
  startup.command.insert(startup.command.end(), job.arguments.begin(), job.arguments.end());
  const pid_t founder = start(startup);
  std::ignore = Descriptor{std::move(far_end)};
  // It ends the line's processes once it finds the channel closed.
  const std::shared_ptr<void> at_end{nullptr, [founder, link = &channel](void*) {
                                       link->close();
                                       reap(founder);
                                     }};

  Message answer = last_words_of(channel, settings);
  if (answer.text() == "script") return nullptr;
  launch->python = answer.text();
  launch->script = answer.text();
  launch->ranks = answer.number();
  launch->nodes = answer.number();
  launch->may_use_gpus = answer.number();
  launch->gap = answer.text();
  launch->output = answer.text();
  for (int left = answer.number(); left > 0; --left) launch->words.emplace_back(answer.text());
  while (!answer.at_end()) launch->environment.emplace_back(answer.text());
  launch->files = std::make_shared<sandbox::KeptFiles>(sandbox.kept_files());
  return launch;
}

std::string python_for(const Settings& settings) {
  return settings.launch ? settings.launch->python : default_python();
}

Job job_of_ranks(Job job, const Settings& settings) {
  job.parameters.erase(launch_parameter);
  if (!settings.launch) return job;
  job.target = settings.launch->words.front();
  job.arguments = {settings.launch->words.begin() + 1, settings.launch->words.end()};
  return job;
}

}  // namespace hangfuzz::script
