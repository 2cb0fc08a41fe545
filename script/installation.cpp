#include "hangfuzz/script/installation.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <sstream>

#include "hangfuzz/sandbox/posix.hpp"
#include "hangfuzz/sandbox/supervisor.hpp"
#include "hangfuzz/script/interpreter.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/limits.hpp"
#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::script {
namespace {

// As hangfuzz/_launch/doctor.py writes it. The answer stops where that Python fails.
void ask_python(Installation& found) {
  const std::vector<std::string> command = module_command("_launch.doctor");
  const sandbox::Descriptor file{memfd_create("installation", 0)};
  reap(start({.command = command, .link = file.get()}));
  std::istringstream answer{read_file(fmt::format("/proc/self/fd/{}", file.get()), limits::document_bytes)};

  found.python.detail =
      fmt::format("{} cannot import hangfuzz: install it there, or set HANGFUZZ_PYTHON", command.front());
  std::getline(answer, found.commands_folder);
  for (Part* part : {&found.python, &found.torch, &found.torch_gloo, &found.torch_nccl}) {
    std::string line;
    if (!std::getline(answer, line)) {
      if (part == &found.torch && found.python.usable) part->detail = "importing it ended Python";
      return;
    }
    part->usable = line.starts_with('+');
    part->detail = line.erase(0, 1);
  }
  for (std::string name, detail; std::getline(answer, name, '\t') && std::getline(answer, detail);)
    found.hooks.push_back({name.substr(1), name.starts_with('+'), detail});
}

}  // namespace

Installation inspect_installation() {
  Installation found;
  try {
    ask_python(found);
  } catch (const BadInput& error) {
    found.python.detail = error.what();
  }
  try {
    const sandbox::Supervisor tried;
    found.sandbox.usable = true;
    found.sandbox.detail = "a script cannot change your files";
  } catch (const sandbox::Unavailable& error) {
    found.sandbox.detail = error.what();
  }
  return found;
}

}  // namespace hangfuzz::script
