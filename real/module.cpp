#include "hangfuzz/real/module.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <span>
#include <vector>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::real {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> module_folders() {
  std::vector<fs::path> folders;
  if (const char* chosen = std::getenv("HANGFUZZ_MODULE_PATH"); chosen != nullptr && *chosen != '\0') {
    folders.emplace_back(chosen);
  }
  std::error_code unreadable;
  const fs::path beside = fs::read_symlink("/proc/self/exe", unreadable).parent_path();
  if (!unreadable) folders.insert(folders.end(), {beside, beside.parent_path() / "lib"});
  // The loader's own folders. CMake puts that of the modules in the RUNPATH of whatever links this library.
  void* program = dlopen(nullptr, RTLD_LAZY);
  if (Dl_serinfo size{}; dlinfo(program, RTLD_DI_SERINFOSIZE, &size) == 0) {
    std::vector<Dl_serinfo> room((size.dls_size / sizeof size) + 1, size);
    if (dlinfo(program, RTLD_DI_SERINFO, room.data()) == 0) {
      for (const Dl_serpath& path : std::span{+room.front().dls_serpath, size.dls_cnt})
        folders.emplace_back(path.dls_name);
    }
  }
  return folders;
}

}  // namespace

fs::path find_module(Backend backend) {
  const std::string name = fmt::format("libhangfuzz_{}.so", name_of(backend));
  for (const fs::path& folder : module_folders()) {
    std::error_code unreadable;
    if (fs::exists(folder / name, unreadable)) return fs::absolute(folder / name);
  }
  const char* needs = backend == Backend::nccl ? "NCCL and the CUDA runtime" : "LibTorch and Gloo's headers";
  throw Unsupported{
      fmt::format("the {} back end for C++ loops is not installed: {} is built from source where CMake finds "
                  "{}, and a wheel "
                  "does not hold it. `hangfuzz doctor` shows what is here",
                  name_of(backend), name, needs)};
}

OpenTransport* load_module(Backend backend, const fs::path& file) {
  const fs::path path = file.empty() ? find_module(backend) : file;
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, open_transport_symbol);
  if (entry == nullptr) {
    throw Unsupported{fmt::format("the {} back end cannot be loaded: {}", name_of(backend), dlerror())};
  }
  return reinterpret_cast<OpenTransport*>(entry);
}

}  // namespace hangfuzz::real
