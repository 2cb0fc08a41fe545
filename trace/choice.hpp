// Variation points, and the choices that a plan makes at them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hangfuzz/trace/call.hpp"

namespace hangfuzz {

using Value = std::variant<bool, std::int64_t, double>;

double as_number(const Value& value);
std::string to_string(const Value& value);

enum class Scope : std::uint8_t {
  local,   // May differ by rank.
  shared,  // The same on every rank.
};

// Public: a place where a run could really go another way.
struct Point {
  std::string_view name;
  std::string_view kind = "user";  // What --vary and --no-vary switch: see variation_kinds().
  Scope scope = Scope::local;
  // The choice in the user's terms. {rank}, {occurrence}, {value} and {real} are filled in.
  std::string_view story{};
  // What a finding rests on that hangfuzz cannot know: "this stream can end early".
  std::string_view assumption{};
  // For data that several ranks hold alike: the lowest of them, whose choices they all follow.
  int owner = no_rank;
};

// One visit to a point: the value that the loop would use, and the range of those that can really occur.
// All three hold the same type.
struct Offer {
  Value real;
  Value min;
  Value max;
  bool operator==(const Offer&) const = default;
};

// Keyed by (point, rank, occurrence), so removing one choice leaves the others meaningful.
struct Choice {
  std::string point{};
  int rank = no_rank;            // no_rank at a shared point.
  std::uint64_t occurrence = 0;  // The rank's visits to the point, from 0.
  Value value{};

  bool operator==(const Choice&) const = default;
};

// A choice that changed a value in some run.
struct AppliedChoice {
  Choice choice{};
  std::string kind{};
  std::string story{};
  std::string assumption{};
  Site site = Site::unknown();
  Value real{};  // What the loop would have used.
};

// All that the search decides about one run.
struct Plan {
  int world_size = 2;
  std::vector<Choice> choices{};

  bool operator==(const Plan&) const = default;
};

// The rank under which `rank`'s choices at the point are keyed.
constexpr int keyed_rank(const Point& point, int rank) {
  if (point.scope == Scope::shared) return no_rank;
  return point.owner == no_rank ? rank : point.owner;
}

// The value that a visit gets: the plan's, brought into the offer's type and range, or else the real one.
Value choose(std::span<const Choice> choices, const Point& point, int rank, std::uint64_t occurrence,
             const Offer& offer);

// The point's story, filled in for this choice.
std::string tell(const Point& point, const Choice& choice, const Value& real);
// For a choice whose point was never met.
std::string tell(const Choice& choice);

struct VariationKind {
  std::string_view name;
  std::string_view meaning;
  // A job may rightly stop with an error after a fault. It must survive the other kinds.
  bool is_fault;
  bool is_on_by_default = true;
  bool lasts = false;  // What it changes may show only many steps later.
};

std::span<const VariationKind> variation_kinds();
// Null for a name that is none of them.
const VariationKind* find_variation_kind(std::string_view name);

}  // namespace hangfuzz
