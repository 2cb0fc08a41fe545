#include "hangfuzz/trace/environment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz {
namespace {

constexpr std::array blocking_variables{"CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_LAUNCH_BLOCKING",
                                        "NCCL_BLOCKING_WAIT",          "NCCL_CUMEM_ENABLE",
                                        "NCCL_LAUNCH_ORDER_IMPLICIT",  "NCCL_RUNTIME_CONNECT",
                                        "TORCH_DISTRIBUTED_DEBUG",     "TORCH_NCCL_ASYNC_ERROR_HANDLING",
                                        "TORCH_NCCL_BLOCKING_WAIT"};

}  // namespace

// NOLINTBEGIN(concurrency-mt-unsafe): both run before any thread does.
Environment blocking_environment() {
  Environment found;
  for (const char* name : blocking_variables) {
    if (const char* value = std::getenv(name)) found[name] = value;
  }
  return found;
}

void restore(const Environment& saved) {
  for (const auto& [name, value] : saved) {
    if (std::ranges::find(blocking_variables, name) == blocking_variables.end())
      throw BadInput{fmt::format("'environment' cannot hold '{}'", name)};
    ::setenv(name.c_str(), value.c_str(), 1);
  }
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace hangfuzz
