#include "hangfuzz/script/interpreter.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::script {
namespace {

namespace fs = std::filesystem;

// The folder above this program's own.
fs::path prefix() {
  std::error_code error;
  return fs::read_symlink("/proc/self/exe", error).parent_path().parent_path();
}

// The checkout whose build folder holds this program, if there is one.
fs::path checkout() {
  std::error_code error;
  fs::path folder = prefix().parent_path();
  return fs::exists(folder / "python/hangfuzz/_launch", error) ? folder : fs::path{};
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::string default_python() {
  if (const char* named = std::getenv("HANGFUZZ_PYTHON")) return named;  // NOLINT(concurrency-mt-unsafe)
  const fs::path root = checkout();
  return !root.empty() && fs::exists(root / ".venv/bin/python") ? root / ".venv/bin/python" : "python3";
}

std::vector<std::string> module_command(std::string_view module, const std::string& python) {
  const fs::path root = checkout();
  // The first entry of sys.path is the working folder, where a file of the user's could pass for ours.
  // -B lasts only while Python starts: that is before the sandbox, and may import the job's sitecustomize.
  const std::string code = fmt::format(
      "import sys; sys.path[:1] = [sys.argv.pop(1)]; "
      "import os; sys.dont_write_bytecode = bool(os.environ.get('PYTHONDONTWRITEBYTECODE')); "
      "from hangfuzz.{} import main; main()",
      module);
  return {python, "-Bc", code, root.empty() ? prefix() / "share/hangfuzz/python" : root / "python"};
}

pid_t start(const Startup& startup) {
  std::vector<std::string> command = startup.command;
  std::vector<std::string> environment = startup.environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view inherited{*entry};
    const auto replaces = [name = inherited.substr(0, inherited.find('='))](const std::string& given) {
      return given.substr(0, given.find('=')) == name;
    };
    if (std::ranges::none_of(startup.environment, replaces)) environment.emplace_back(inherited);
  }

  std::erase_if(environment, [](const std::string& entry) { return entry.find('=') == std::string::npos; });

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (startup.output != STDOUT_FILENO)
    posix_spawn_file_actions_adddup2(&actions, startup.output, STDOUT_FILENO);
  if (startup.errors != STDERR_FILENO)
    posix_spawn_file_actions_adddup2(&actions, startup.errors, STDERR_FILENO);
  if (startup.link >= 0) posix_spawn_file_actions_adddup2(&actions, startup.link, 3);
  static_cast<void>(std::fflush(nullptr));
  pid_t process = 0;
  const int error = posix_spawnp(&process, command.front().c_str(), &actions, nullptr,
                                 pointers_to(command).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw BadInput{
        fmt::format("cannot start '{}': {}. Set HANGFUZZ_PYTHON to the Python that runs your script",
                    command.front(), std::generic_category().message(error))};
  }
  return process;
}

}  // namespace hangfuzz::script
