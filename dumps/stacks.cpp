#include "hangfuzz/dumps/stacks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::dumps {
namespace {

// Under TORCH_FR_CPP_STACK a stack also holds C++ frames, which have no line or belong to the runtime.
bool is_python(const Frame& frame) { return frame.file.ends_with(".py"); }

bool is_torch(const Frame& frame) {
  return frame.file.find("/torch/") != std::string::npos || frame.file.starts_with("torch/");
}

bool is_installed(const Frame& frame) {
  return frame.file.find("-packages/") != std::string::npos ||
         frame.file.find("/lib/python3") != std::string::npos;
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
  std::string frames;
  for (auto frame = library.rbegin(); frame != library.rend(); ++frame) {
    if (!is_python(*frame)) continue;
    frames += fmt::format("{}:{} in {}\n", short_name(frame->file), frame->line, frame->function);
  }
  site.frames = intern(frames);
  site.origin = origin_of(frames);
  // An exported dump names the library step where the function's name would be.
  if (own != stack.end() && own->function.find('.') != std::string_view::npos &&
      !explain_origin(own->function).empty()) {
    site.origin = intern(own->function);
  }
  const auto in_scaler = [](const Frame& frame) { return frame.function == "_maybe_opt_step"; };
  if (*site.origin == '\0' && std::ranges::any_of(stack, in_scaler)) site.origin = origin::scaler_optimizer;

  return site;
}

}  // namespace hangfuzz::dumps
