// How a rank's CUDA and NCCL have been told to launch kernels.
#pragma once

#include <cstdlib>
#include <string_view>

#include "hangfuzz/trace/environment.hpp"

namespace hangfuzz::sim {

struct Launching {
  bool holds_host = false;       // Each launch, until its kernel ends.
  bool has_one_queue = false;    // A stream's wait holds up all that is launched later, on any stream.
  bool starts_in_order = false;  // NCCL's kernels, though they may then run together.
  bool connects_rings_at_creation = false;

  static Launching from(const Environment& environment) {
    const auto number = [&](std::string_view name, long otherwise) {
      const auto found = environment.find(name);
      if (found == environment.end() || found->second.empty()) return otherwise;
      return std::strtol(found->second.c_str(), nullptr, 0);
    };
    const bool has_one_queue = number("CUDA_DEVICE_MAX_CONNECTIONS", 0) == 1;
    return {.holds_host = number("CUDA_LAUNCH_BLOCKING", 0) == 1,
            .has_one_queue = has_one_queue,
            .starts_in_order = has_one_queue || number("NCCL_LAUNCH_ORDER_IMPLICIT", 0) != 0,
            .connects_rings_at_creation =
                number("NCCL_RUNTIME_CONNECT", 1) == 0 || number("NCCL_CUMEM_ENABLE", 1) == 0};
  }
};

}  // namespace hangfuzz::sim
