#include "hangfuzz/script/script.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>

#include "hangfuzz/script/host.hpp"

namespace hangfuzz::script {
namespace {

// They may come from a saved case.
void check_parameters(const Job& job) {
  constexpr std::array counts{"steps",         "short-epochs", "short-loops",
                              "short-batches", "shape-only",   "shrink-model"};
  for (const auto& [key, value] : job.parameters) {
    if (key == launch_parameter || key == "local-disk") continue;
    const bool is_count = std::ranges::find(counts, key) != counts.end();
    char* end = nullptr;
    if ((key != "step-time" && !is_count) || !(std::strtod(value.c_str(), &end) > 0) || *end != '\0' ||
        value.find_first_not_of(is_count ? "0123456789" : "0123456789.e+-") != std::string::npos) {
      throw BadInput{
          fmt::format("a script has no parameter {}={}; its arguments follow its name", key, value)};
    }
  }
}

}  // namespace

bool is_script(std::string_view target) {
  return target == "-m" || target.ends_with(".py") || target.find('/') != std::string_view::npos ||
         target.find(".py::") != std::string_view::npos;
}

bool runs_python(const Job& job) {
  return is_script(job.target) || job.parameters.contains(launch_parameter);
}

void check_job(const Job& job) {
  if (job.parameters.contains(launch_parameter)) return check_parameters(job);
  if (job.target == "-m") {
    if (job.arguments.empty()) throw BadInput{"-m needs the name of a module"};
  } else if (std::error_code error;
             !std::filesystem::is_regular_file(job.target.substr(0, job.target.find("::")), error)) {
    throw BadInput{fmt::format("there is no script '{}'", job.target)};
  }
  check_parameters(job);
}

std::optional<int> spawned_ranks(const Job& job, const Settings& settings) {
  check_job(job);
  try {
    return Host{job, settings, Purpose::probe}.spawned_ranks();
  } catch (const Death&) {
    return std::nullopt;  // The run itself will report it.
  }
}

Loop script_loop(const Job& job, const Settings& settings) {
  check_job(job);
  const auto recording = settings.allow_network ? std::make_shared<sandbox::Recording>() : nullptr;
  const auto body_for = [&recording](const Job& to_run, const Settings& how) {
    // Each copy of the loop that is run, such as a simulator's, gets a host of its own.
    return [to_run, how, recording, host = std::shared_ptr<Host>{}](Rank& rank) mutable {
      try {
        if (!host) host = std::make_shared<Host>(to_run, how, Purpose::run, recording.get());
        host->run_rank(rank);
      } catch (const Death& death) {
        rank.driver().simulation()->set_exit(death.site, death.stack);
        throw;
      } catch (const std::system_error& error) {  // Or it would pass for the rank's own.
        throw Unsupported{fmt::format("hangfuzz itself failed: {}", error.what())};
      }
    };
  };
  Loop loop{.name = job.target,
            .options = {.backend = job.backend},
            .body = body_for(job, settings),
            .external = true};
  if (settings.breakpoint) return loop;
  const auto shortens = [](const auto& parameter) { return parameter.first.starts_with("short-"); };
  Settings control = settings;
  control.allowance.reset();
  control.may_grow = control.may_keep_shapes = false;
  if (Job whole = job; std::erase_if(whole.parameters, shortens) != 0) {
    whole.parameters.erase("steps");  // It would stop whole epochs short of where the shortened ones got.
    loop.uncut_body = body_for(whole, control);
  }
  if (Job whole = job; whole.parameters.contains("short-loops")) {
    whole.parameters["whole-inner-loops"] = "1";
    loop.body_with_whole_loops = body_for(whole, control);
  }
  return loop;
}

}  // namespace hangfuzz::script
