#include "hangfuzz/real/rank_report.hpp"

#include <algorithm>

#include "hangfuzz/trace/json_fields.hpp"

namespace hangfuzz::real {

using namespace json_fields;

void mark_crashed(RankReport& report, std::string error) {
  RankRecord& record = report.record;
  record.state = HostState::crashed;
  record.place = {.op = Op::crash, .site = record.place.site};
  record.error = std::move(error);
}

std::string encode(const RankReport& report) {
  Json replicas = Json::array();
  for (const detail::Replica& replica : report.replicas) {
    replicas.push_back({{"name", replica.name}, {"group", replica.group}, {"digest", replica.digest}});
    write_site(replicas.back(), replica.site);
  }
  return to_text({{"record", report.record},
                  {"groups", report.groups},
                  {"applied", report.applied},
                  {"replicas", std::move(replicas)},
                  {"splits", report.splits},
                  {"calls", report.calls},
                  {"pattern", report.pattern},
                  {"trouble", static_cast<int>(report.trouble)},
                  {"message", report.message},
                  {"signal", report.signal}},
                 -1);
}

RankReport decode_report(std::string_view text, int world_size) {
  const Json json = parse_json(text);
  RankReport report{.trouble =
                        static_cast<Trouble>(convert<std::uint8_t>(required(json, "trouble"), "trouble"))};
  read(json, "record", report.record);
  read(json, "groups", report.groups);
  read(json, "applied", report.applied);
  read(json, "splits", report.splits);
  read(json, "calls", report.calls);
  read(json, "pattern", report.pattern);
  read(json, "message", report.message);
  read(json, "signal", report.signal);
  for (const Json& entry : required(json, "replicas")) {
    detail::Replica& replica = report.replicas.emplace_back(detail::Replica{.site = read_site(entry)});
    read(entry, "name", replica.name);
    read(entry, "group", replica.group);
    read(entry, "digest", replica.digest);
  }

  const auto is_group = [&](int group) { return group >= 0 && group < std::ssize(report.groups); };
  const auto is_rank = [&](int rank) { return rank >= 0 && rank < world_size; };
  const bool sound =
      (report.record.place.group == no_group || is_group(report.record.place.group)) &&
      std::ranges::all_of(report.record.events, [&](auto& event) { return is_group(event.call.group); }) &&
      std::ranges::all_of(report.replicas, is_group, &detail::Replica::group) &&
      std::ranges::all_of(report.groups, [&](auto& group) {
        return !group.members.empty() && std::ranges::all_of(group.members, is_rank);
      });
  if (!sound) throw BadInput{"it names a group or a rank that does not exist"};
  return report;
}

}  // namespace hangfuzz::real
