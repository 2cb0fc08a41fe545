#include "hangfuzz/loop/loop.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/suggest.hpp"

namespace hangfuzz {
namespace {

std::vector<Loop>& registry() {
  static std::vector<Loop> loops;
  return loops;
}

}  // namespace

std::vector<Loop> registered_loops() {
  std::vector<Loop> loops = registry();
  std::ranges::stable_sort(loops, {}, &Loop::name);
  if (const auto twice = std::ranges::adjacent_find(loops, {}, &Loop::name); twice != loops.end()) {
    throw BadInput{fmt::format("two loops are named '{}': at {} and at {}", twice->name,
                               to_string(twice->site), to_string(std::next(twice)->site))};
  }
  return loops;
}

namespace detail {

bool register_loop(std::string name, LoopOptions options, void (*body)(Rank&), Site site) noexcept {
  registry().push_back({.name = std::move(name), .options = std::move(options), .body = body, .site = site});
  return true;
}

Parameters parameters_for(const Loop& loop, const Parameters& overrides) {
  if (loop.external) return overrides;
  Parameters parameters = loop.options.parameters;
  for (const auto& [key, value] : overrides) {
    if (!parameters.contains(key)) {
      std::vector<std::string> known;
      for (const auto& declared : loop.options.parameters) known.push_back(declared.first);
      throw BadInput{
          fmt::format("the loop '{}' has no parameter '{}'{}", loop.name, key, did_you_mean(key, known))};
    }
    parameters[key] = value;
  }
  return parameters;
}

void run_rank(const Loop& loop, Driver& driver, const Parameters& parameters) {
  Rank rank{driver, parameters};
  if (loop.options.selects_device) rank.set_device(Device::gpu(0));
  loop.body(rank);
  driver.drain();
  rank.report_replicas();
}

}  // namespace detail
}  // namespace hangfuzz
