// Not public: what the building blocks share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/loop/group.hpp"
#include "hangfuzz/trace/choice.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::detail {

// The point for one named object: "data.size" becomes "data.size:train", and {name} in its story is filled
// in. So a rank that has an object which the others lack does not shift their count of visits.
inline Point point_for(Point point, std::string_view name) {
  constexpr std::string_view field = "{name}";
  std::string story{point.story};
  story.replace(story.find(field), field.size(), name);
  point.story = intern(story);
  point.name = intern(std::string{point.name}.append(":").append(name));
  return point;
}

inline std::int64_t at_least(std::int64_t least, std::int64_t value, std::string_view what,
                             const Site& site) {
  if (value >= least) return value;
  throw RankError{
      std::string{what} + " must be at least " + std::to_string(least) + ", not " + std::to_string(value),
      site};
}

inline const Group& own_group(const Group& group, std::string_view block, const Site& site) {
  if (!group.is_member())
    throw RankError{std::string{block} + ": this rank is not a member of the group", site};
  return group;
}

// Reads a value from every member. It waits first, so that simulated ranks do not all hold a copy at once.
template <Element T>
std::vector<T> read_gathered(const Buffer& gathered, const Site& site) {
  static_cast<void>(gathered.slice(0, 1).item(site));
  return gathered.read<T>(site);
}

}  // namespace hangfuzz::detail
