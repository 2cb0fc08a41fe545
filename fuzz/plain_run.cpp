#include "hangfuzz/fuzz/plain_run.hpp"

#include <bit>
#include <nlohmann/json.hpp>
#include <tuple>

#include "hangfuzz/trace/json.hpp"

namespace hangfuzz::fuzz {
namespace {

// Each struct is a list of these fields. The text lives no longer than one campaign.
auto members_of(Site& it) { return std::tie(it.file, it.line, it.library); }
auto members_of(Offer& it) { return std::tie(it.real, it.min, it.max); }
auto members_of(sim::PointSample& it) { return std::tie(it.occurrence, it.offer, it.mixed, it.boundary); }
auto members_of(sim::PointVisits& it) {
  return std::tie(it.name, it.kind, it.scope, it.site, it.ranks, it.occurrences, it.unobserved,
                  it.ends_at_cut, it.samples, it.steps, it.latest_steps);
}
auto members_of(detail::Contribution& it) { return std::tie(it.rank, it.call.site, it.order, it.contents); }
auto members_of(Course::OfRank& it) { return std::tie(it.kind, it.calls, it.counters, it.files); }
auto members_of(Course::Step& it) { return std::tie(it.ranks, it.replicas_agree); }
auto members_of(Course& it) { return std::tie(it.steps, it.ignored); }
auto members_of(BranchSurvey& it) {
  return std::tie(it.points, it.plain_points, it.plain_tests, it.library_files);
}
auto members_of(PlainRun::Replicated& it) { return std::tie(it.differed_earlier, it.last_calls); }
auto members_of(PlainRun& it) {
  return std::tie(it.points, it.behaviour, it.is_clean, it.replicated, it.contributions, it.course,
                  it.branches);
}

template <class T>
Json packed(T& value) {
  Json json = Json::array();
  if constexpr (requires { members_of(value); }) {
    std::apply([&](auto&... members) { (json.push_back(packed(members)), ...); }, members_of(value));
  } else if constexpr (std::is_same_v<T, Value>) {  // JSON has no NaN.
    const auto* number = std::get_if<double>(&value);
    const auto whole = [](auto held) { return static_cast<std::int64_t>(held); };
    json = {value.index(), number ? std::bit_cast<std::int64_t>(*number) : std::visit(whole, value)};
  } else if constexpr (std::is_same_v<T, RankSet>) {
    json = value.to_vector();
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (auto& [key, item] : value) json.push_back(Json::array({key, packed(item)}));
  } else if constexpr (requires { value.emplace_back(); }) {
    for (auto& item : value) json.push_back(packed(item));
  } else if constexpr (requires { value.has_value(); }) {
    if (value) json.push_back(packed(*value));
  } else {
    json = value;
  }
  return json;
}

template <class T>
void read_packed(const Json& json, T& value) {
  if constexpr (requires { members_of(value); }) {
    std::apply([item = json.begin()](auto&... members) mutable { (read_packed(*item++, members), ...); },
               members_of(value));
  } else if constexpr (std::is_same_v<T, Value>) {
    const auto bits = json[1].get<std::int64_t>();
    for (const Value& each : {Value{bits != 0}, Value{bits}, Value{std::bit_cast<double>(bits)}}) {
      if (each.index() == json[0].get<std::size_t>()) value = each;
    }
  } else if constexpr (std::is_same_v<T, RankSet>) {
    value = RankSet::of(json.get<std::vector<int>>());
  } else if constexpr (std::is_same_v<T, const char*>) {
    value = intern(json.get<std::string>());
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const Json& item : json) read_packed(item[1], value[item[0].get<typename T::key_type>()]);
  } else if constexpr (requires { value.emplace_back(); }) {
    for (const Json& item : json) read_packed(item, value.emplace_back());
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.empty()) read_packed(json[0], value.emplace());
  } else {
    json.get_to(value);
  }
}

}  // namespace

std::string pack(const PlainRuns& runs) {
  PlainRuns copy = runs;
  return to_text(packed(copy), -1);
}

PlainRuns unpack(const std::string& text) {
  PlainRuns runs;
  read_packed(Json::parse(text), runs);
  return runs;
}

}  // namespace hangfuzz::fuzz
