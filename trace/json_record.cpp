// The JSON form of a trace.
#include <algorithm>
#include <array>

#include "hangfuzz/trace/json_fields.hpp"
#include "hangfuzz/trace/limits.hpp"

namespace hangfuzz {
namespace {

using namespace json_fields;

// In the order of their enumerations.
constexpr std::array progress_names{"completed", "pending", "connecting", "first_use"};
constexpr std::array state_names{"running", "blocked", "exiting", "finished", "crashed", "unknown"};

template <class Enum, class Names>
Enum read_named(const Json& object, const char* key, const Names& names) {
  const auto text = convert<std::string>(required(object, key), key);
  const auto found = std::find(names.begin(), names.end(), text);
  if (found == names.end()) throw BadInput{fmt::format("'{}' cannot be '{}'", key, text)};
  return static_cast<Enum>(found - names.begin());
}

Json call_json(const Call& call) {
  Json json = Json::object();
  if (call.group != no_group) json["group"] = call.group;
  write_call(json, call);
  return json;
}

Call call_from(const Json& json) {
  Call call = read_call(json);
  read_if_present(json, "group", call.group);
  return call;
}

void read_optional_index(const Json& json, const char* key, std::optional<std::uint64_t>& index) {
  if (json.contains(key)) index = convert<std::uint64_t>(json[key], key);
}

// The diagnosis indexes by these numbers, so a damaged file must not get past here.
void check_references(const Trace& trace) {
  const auto check_group = [&](int group, int least) {
    if (group < least || group >= std::ssize(trace.groups))
      throw BadInput{"a call names a group that is not listed"};
  };
  for (const GroupRecord& group : trace.groups) {
    const auto outside = [&](int rank) { return rank < 0 || rank >= std::ssize(trace.ranks); };
    if (std::ranges::any_of(group.members, outside) || group.members.empty()) {
      throw BadInput{fmt::format("the members of group '{}' are not ranks of the job", group.name)};
    }
  }
  for (const RankRecord& record : trace.ranks) {
    check_group(record.place.group, no_group);
    for (const Event& event : record.events) check_group(event.call.group, 0);
    if (!std::ranges::is_sorted(record.events, {}, &Event::index))
      throw BadInput{"a rank's calls are out of order"};
  }
}

}  // namespace

void to_json(Json& json, const RankRecord& record) {
  json = {{"state", state_names.at(static_cast<std::size_t>(record.state))},
          {"place", call_json(record.place)}};
  if (record.awaits) json["awaits"] = *record.awaits;
  if (!record.error.empty()) json["error"] = record.error;
  Json& events = json["events"] = Json::array();
  for (const Event& event : record.events) {
    Json& entry = events.emplace_back(call_json(event.call));
    entry["index"] = event.index;
    entry["time"] = event.time;
    entry["progress"] = progress_names.at(static_cast<std::size_t>(event.progress));
    if (event.behind) entry["behind"] = *event.behind;
    if (event.timeout > 0) entry["timeout"] = event.timeout;
  }
}

void from_json(const Json& json, RankRecord& record) {
  record = {.state = read_named<HostState>(json, "state", state_names),
            .place = call_from(required(json, "place"))};
  read_optional_index(json, "awaits", record.awaits);
  read_if_present(json, "error", record.error);
  for (const Json& entry : required(json, "events")) {
    Event& event = record.events.emplace_back(Event{.call = call_from(entry)});
    read(entry, "index", event.index);
    read_if_present(entry, "time", event.time);
    event.progress = read_named<Progress>(entry, "progress", progress_names);
    read_optional_index(entry, "behind", event.behind);
    read_if_present(entry, "timeout", event.timeout);
  }
}

void to_json(Json& json, const GroupRecord& group) {
  json = {{"name", group.name},
          {"members", group.members},
          {"backend", name_of(group.backend)},
          {"timeout", group.timeout},
          {"rendezvous", group.rendezvous}};
  write_site(json, group.site);
}

void from_json(const Json& json, GroupRecord& group) {
  read(json, "name", group.name);
  read(json, "members", group.members);
  read(json, "backend", group.backend);
  read_if_present(json, "timeout", group.timeout);
  read_if_present(json, "rendezvous", group.rendezvous);
  group.site = read_site(json);
}

void to_json(Json& json, const Trace& trace) { json = {{"groups", trace.groups}, {"ranks", trace.ranks}}; }

void from_json(const Json& json, Trace& trace) {
  if (required(json, "ranks").size() > limits::ranks) {
    throw BadInput{fmt::format("it has more ranks than the limit of {}", limits::ranks)};
  }
  read(json, "groups", trace.groups);
  read(json, "ranks", trace.ranks);
  check_references(trace);
}

std::string to_record(const Trace& trace) {
  return to_text({{"format", record_format}, {"hangfuzz", "trace"}, {"trace", trace}}, -1) + "\n";
}

Trace from_record(std::string_view text) {
  const Json json = parse_json(text);
  check_format(json, record_format);
  return convert<Trace>(required(json, "trace"), "trace");
}

}  // namespace hangfuzz
