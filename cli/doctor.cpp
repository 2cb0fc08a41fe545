#include "hangfuzz/cli/doctor.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "hangfuzz/cli/output.hpp"
#include "hangfuzz/real/module.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/script/installation.hpp"
#include "hangfuzz/script/launch.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::cli {
namespace {

using script::Part;

Part find_backend_module(Backend backend) {
  const std::string name = backend == Backend::nccl ? "NCCL module" : "Gloo module";
  std::filesystem::path file;
  try {
    file = real::find_module(backend);
    real::load_module(backend, file);
    return {name, true, file};
  } catch (const Unsupported& error) {
    const char* needs = backend == Backend::nccl ? "NCCL" : "LibTorch";
    return {name, false,
            file.empty() ? fmt::format("only a CMake build that finds {} has it", needs) : error.what()};
  }
}

// Through the driver, so that the answer needs neither torch nor a module.
Part find_gpus() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (driver == nullptr) return {"GPUs", false, "there is no NVIDIA driver"};
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto count = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  int gpus = 0;
  if (start == nullptr || count == nullptr || start(0) != 0 || count(&gpus) != 0 || gpus == 0)
    return {"GPUs", false, "the NVIDIA driver shows none"};
  return {"GPUs", true, std::to_string(gpus)};
}

Part find_launcher(const std::string& name, const std::filesystem::path& also_in = {}) {
  const auto file = script::find_program(name, also_in);
  return {name, file.has_value(), file.value_or("not on the PATH")};
}

void show_part(const Part& part) {
  std::cout << printable(fmt::format("  {:3}  {:14}  {}", part.usable ? "yes" : "no", part.name, part.detail))
            << '\n';
}

void show_use(std::string_view use, std::initializer_list<Part> needs) {
  std::string lacking;
  for (const Part& part : needs) {
    if (!part.usable) lacking += (lacking.empty() ? "; it needs: " : ", ") + part.name;
  }
  std::cout << fmt::format("  {:3}  {}{}\n", lacking.empty() ? "yes" : "no", use, lacking);
}

}  // namespace

int doctor_command(const Options& /*options*/) {
  const script::Installation scripts = script::inspect_installation();
  const Part gloo = find_backend_module(Backend::gloo);
  const Part nccl = find_backend_module(Backend::nccl);
  const Part gpus = find_gpus();
  const Part torchrun = find_launcher("torchrun", scripts.commands_folder);
  const Part mpirun = find_launcher("mpirun");
  const Part srun = find_launcher("srun");
  const Part launcher{"a launcher", torchrun.usable || mpirun.usable || srun.usable};

  const Part hooks{"the hooks marked no", std::ranges::all_of(scripts.hooks, &Part::usable)};

  std::error_code unreadable;
  std::cout << printable(fmt::format("hangfuzz {}, {}", program_version(),
                                     std::filesystem::read_symlink("/proc/self/exe", unreadable).string()))
            << "\n\nInstalled\n";
  for (const Part& part : {scripts.python, scripts.torch, scripts.torch_gloo, scripts.torch_nccl,
                           scripts.sandbox, gloo, nccl, gpus, torchrun, mpirun, srun}) {
    show_part(part);
  }

  if (!scripts.hooks.empty()) std::cout << "\nHooks: what hangfuzz patches in a script's libraries\n";
  for (const Part& hook : scripts.hooks) show_part(hook);

  std::cout << "\nWhat that allows\n";
  show_use("Run and fuzz C++ loops; diagnose dumps; render reports", {});
  show_use("Run and fuzz PyTorch scripts", {scripts.python, scripts.torch, hooks, scripts.sandbox});
  if (!scripts.sandbox.usable)
    show_use("The same with --no-sandbox, which lets them change your files",
             {scripts.python, scripts.torch, hooks});
  show_use("`real` for a script, on Gloo", {scripts.torch_gloo});
  show_use("`real` for a script, on NCCL", {scripts.torch_nccl, gpus});
  show_use("`real` for a C++ loop, on Gloo", {gloo});
  show_use("`real` for a C++ loop, on NCCL", {nccl, gpus});
  show_use("`real` for a C++ loop, on several machines",
           {nccl.usable && gpus.usable ? nccl : gloo, launcher});
  return exit_ok;
}

}  // namespace hangfuzz::cli
