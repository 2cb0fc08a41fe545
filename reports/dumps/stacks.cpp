#include "hangfuzz/reports/dumps/stacks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::reports::dumps {
namespace {

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Under TORCH_FR_CPP_STACK a stack also holds C++ frames, which have no line or belong to the runtime.
bool is_python(const Frame& frame) { return frame.file.ends_with(".py"); }

bool is_torch(const Frame& frame) {
  return contains(frame.file, "/torch/") || frame.file.starts_with("torch/");
}

bool is_installed(const Frame& frame) {
  return contains(frame.file, "-packages/") || contains(frame.file, "/lib/python3");
}

// From the package's name on, for an installed file.
std::string_view short_name(std::string_view file) {
  constexpr std::string_view packages = "-packages/";
  const auto at = file.rfind(packages);
  return at == std::string_view::npos ? file : file.substr(at + packages.size());
}

std::string_view relative_name(std::string_view file) {
  static const std::string here = [] {
    std::error_code ignored;
    return std::filesystem::current_path(ignored).string() + "/";
  }();
  return file.starts_with(here) && here.size() > 1 ? file.substr(here.size()) : file;
}

const char* origin_of(std::span<const Frame> library) {
  struct Rule {
    std::string_view file;
    std::string_view function;  // Part of its name.
    const char* origin;
  };
  // The first rule that any frame meets.
  static constexpr std::array rules{
      Rule{"torch/distributed/checkpoint/", "", origin::checkpoint},
      Rule{"torch/distributed/algorithms/join.py", "", origin::join},
      Rule{"torchmetrics/metric.py", "sync", origin::metric_compute},
      Rule{"torch/nn/modules/_functions.py", "forward", origin::batch_norm_forward},
      Rule{"torch/nn/modules/_functions.py", "backward", origin::batch_norm_backward},
      Rule{"torch/nn/parallel/distributed.py", "__init__", origin::ddp_init},
      Rule{"torch/nn/parallel/distributed.py", "_sync_buffers", origin::ddp_buffers},
      Rule{"torch/nn/parallel/distributed.py", "_pre_forward", origin::ddp_rebuild},
      Rule{"zero_redundancy_optimizer.py", "_sync_params", origin::zero_step},
      Rule{"torch/distributed/fsdp/", "unshard", origin::fsdp_unshard},
      Rule{"torch/distributed/fsdp/", "post_backward", origin::fsdp_gradients},
      Rule{"torch/distributed/pipelining/", "", origin::pipeline},
      Rule{"torch/distributed/distributed_c10d.py", "_object", origin::object_collective},
  };
  for (const Rule& rule : rules) {
    const auto meets = [&](const Frame& frame) {
      return contains(frame.file, rule.file) && contains(frame.function, rule.function);
    };
    if (std::ranges::any_of(library, meets)) return rule.origin;
  }
  // A collective that C++ makes in backward, with no Python frame of its own, is the reducer's.
  const auto innermost = std::ranges::find_if(library, is_python);
  const bool in_engine = innermost != library.end() && contains(innermost->file, "torch/autograd/");
  return in_engine ? origin::ddp_gradients : "";
}

}  // namespace

Site site_of(std::span<const Frame> stack) {
  auto own = std::ranges::find_if(
      stack, [](const Frame& frame) { return is_python(frame) && !is_torch(frame) && !is_installed(frame); });
  // All of the job may be an installed package.
  if (own == stack.end()) {
    own =
        std::ranges::find_if(stack, [](const Frame& frame) { return is_python(frame) && !is_torch(frame); });
  }
  // The dump of a simulated C++ loop has one frame.
  if (stack.size() == 1 && !is_torch(stack.front())) own = stack.begin();
  const std::span library{stack.begin(), own};
  Site site = own == stack.end() ? Site::unknown() : Site{intern(relative_name(own->file)), own->line};
  site.origin = origin_of(library);
  // An exported dump names the library step where the function's name would be.
  if (own != stack.end() && own->function.find('.') != std::string_view::npos &&
      !explain_origin(own->function).empty()) {
    site.origin = intern(own->function);
  }
  const auto in_scaler = [](const Frame& frame) { return frame.function == "_maybe_opt_step"; };
  if (*site.origin == '\0' && std::ranges::any_of(stack, in_scaler)) site.origin = origin::scaler_optimizer;

  std::string frames;
  for (auto frame = library.rbegin(); frame != library.rend(); ++frame) {
    if (!is_python(*frame)) continue;
    frames += fmt::format("{}:{} in {}\n", short_name(frame->file), frame->line, frame->function);
  }
  site.frames = intern(frames);
  return site;
}

}  // namespace hangfuzz::reports::dumps
