#include "hangfuzz/trace/choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace hangfuzz {
namespace {

constexpr bool lasting = true;
constexpr std::array kinds{
    VariationKind{"amp", "an fp16 overflow on one rank, under a loss scaler", true},
    VariationKind{"data", "a data set's size, which then may not divide evenly", true, true, lasting},
    VariationKind{"stream", "a per-rank stream of data that ends early", true},
    VariationKind{"reload", "the local value from which a loader is rebuilt", true},
    VariationKind{"eval", "when an evaluation fires, and its length, result and duration", true, true,
                  lasting},
    VariationKind{"nan", "a loss that is not finite on one rank", true},
    VariationKind{"oom", "an out-of-memory error on one rank", true},
    VariationKind{"routing", "which experts or branches get a rank's batch", true},
    VariationKind{"value", "a rank's own loss or metric, before any reduction", true},
    VariationKind{"branch", "a test whose operand can differ by rank, or that a longer run would pass", true},
    VariationKind{"sample", "a sample that cannot be read, where the script catches that", true},
    VariationKind{"batch",
                  "a batch with shorter texts, no labels or fewer samples; generation that ends early", true},
    VariationKind{"io", "a failed write, copy or read, where the job catches that or cleans up", true},
    VariationKind{"time", "how long a step takes, and where a time limit falls between the ranks", true},
    VariationKind{"signal", "SIGTERM reaches the ranks at different steps, where a script handles it", true,
                  true, lasting},
    VariationKind{"restart", "a job starts again from the files that its run wrote", false, true, lasting},
    VariationKind{"disk", "each node has its own temporary folders, and lists its folders in its own order",
                  false, true, lasting},
    VariationKind{"nfs", "a new file shows late on the other nodes (only if named)", false, false, lasting},
    VariationKind{"random", "the state of generators that a script does not seed", false},
    VariationKind{"hash", "Python's hash seed, and the order of sets", false, true, lasting},
    VariationKind{"user", "what your own code passes to vary()", true, true, lasting},
    VariationKind{"slow", "a rank that is late", false},
    VariationKind{"schedule", "the order in which ranks run", false},
    VariationKind{"nccl", "what NCCL often does but does not promise: buffering, concurrent kernels", false},
    VariationKind{"ranks", "the number of ranks, among those asked for", false},
};

void replace_all(std::string& text, std::string_view field, const std::string& value) {
  for (auto at = text.find(field); at != std::string::npos; at = text.find(field, at + value.size())) {
    text.replace(at, field.size(), value);
  }
}

// A case may have been saved before the point's type or range was edited.
Value fit(const Value& value, const Offer& offer) {
  const double number = as_number(value);
  if (std::isnan(number)) return offer.real;
  if (number <= as_number(offer.min)) return offer.min;
  if (number >= as_number(offer.max)) return offer.max;
  if (value.index() == offer.real.index()) return value;
  if (std::holds_alternative<double>(offer.real)) return number;
  if (std::holds_alternative<bool>(offer.real)) return true;
  return static_cast<std::int64_t>(number);
}

}  // namespace

double as_number(const Value& value) {
  return std::visit([](auto held) { return static_cast<double>(held); }, value);
}

std::string to_string(const Value& value) {
  if (const auto* number = std::get_if<double>(&value)) return fmt::format("{:.6g}", *number);
  return std::visit([](auto held) { return fmt::format("{}", held); }, value);
}

Value choose(std::span<const Choice> choices, const Point& point, int rank, std::uint64_t occurrence,
             const Offer& offer) {
  const int keyed = keyed_rank(point, rank);
  for (const Choice& choice : choices) {
    if (choice.occurrence == occurrence && choice.rank == keyed && choice.point == point.name) {
      return fit(choice.value, offer);
    }
  }
  return offer.real;
}

std::string tell(const Point& point, const Choice& choice, const Value& real) {
  std::string story{point.story};
  if (story.empty()) story = "is {value} instead of {real}";
  if (point.story.empty()) {
    story += choice.rank == no_rank ? " on every rank" : " on rank {rank}";
    story += " at visit {occurrence}";
  }
  replace_all(story, "{rank}", std::to_string(choice.rank));
  replace_all(story, "{occurrence}", std::to_string(choice.occurrence));
  replace_all(story, "{value}", to_string(choice.value));
  replace_all(story, "{real}", to_string(real));
  return point.story.empty() ? fmt::format("'{}' {}", point.name, story) : story;
}

std::string tell(const Choice& choice) {
  return fmt::format("'{}' is {} on {} at visit {}", choice.point, to_string(choice.value),
                     choice.rank == no_rank ? "every rank" : fmt::format("rank {}", choice.rank),
                     choice.occurrence);
}

std::span<const VariationKind> variation_kinds() { return kinds; }

const VariationKind* find_variation_kind(std::string_view name) {
  const auto* found = std::ranges::find(kinds, name, &VariationKind::name);
  return found == kinds.end() ? nullptr : found;
}

}  // namespace hangfuzz
