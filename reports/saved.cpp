// A report's JSON form: the result as trace/ writes it, with what drawing it again needs.
#include <algorithm>
#include <map>

#include "hangfuzz/reports/keys.hpp"
#include "hangfuzz/reports/report.hpp"
#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/trace/json_fields.hpp"

namespace hangfuzz::reports {
namespace {

using namespace json_fields;

constexpr std::uint32_t max_saved_line = 200'000;
constexpr std::size_t max_saved_files = 256;
constexpr std::size_t max_saved_sites = 200;
constexpr std::size_t numbers_per_cell = 6;

Json call_json(const RankCall& side) {
  Json json{{"group", side.group}, {"connecting", side.connecting}};
  write_call(json, side.call);
  return json;
}

RankCall call_from(const Json& json) {
  RankCall side{.call = read_call(json)};
  read(json, "group", side.group);
  read(json, "connecting", side.connecting);
  return side;
}

Json timeline_json(const Timeline& timeline) {
  Json calls = Json::array();
  for (const RankCall& call : timeline.calls) calls.push_back(call_json(call));
  Json lanes = Json::array();
  for (const Lane& lane : timeline.lanes) {
    Json cells = Json::array();
    for (const Cell& cell : lane.cells) {
      cells.push_back({cell.row, cell.call, cell.sequence, cell.time, cell.finished ? 1 : 0,
                       static_cast<int>(cell.mark)});
    }
    lanes.push_back({{"ranks", to_string(lane.ranks)},
                     {"earlier", lane.earlier},
                     {"later", lane.later},
                     {"ending", call_json(lane.ending)},
                     {"cells", std::move(cells)}});
  }
  return {{"exact", timeline.exact},
          {"hidden", to_string(timeline.hidden)},
          {"calls", std::move(calls)},
          {"lanes", std::move(lanes)}};
}

Cell cell_from(const Json& json, const Timeline& timeline) {
  if (!json.is_array() || json.size() != numbers_per_cell) throw BadInput{"a timeline's cell is damaged"};
  const Cell cell{.row = convert<std::uint32_t>(json[0], "row"),
                  .call = convert<std::uint32_t>(json[1], "call"),
                  .sequence = convert<std::uint64_t>(json[2], "sequence"),
                  .time = convert<double>(json[3], "time"),
                  .finished = convert<int>(json[4], "finished") != 0,
                  .mark = static_cast<Mark>(convert<std::uint8_t>(json[5], "mark"))};
  if (cell.row >= Timeline::max_rows || cell.call >= timeline.calls.size() || cell.mark > Mark::cause) {
    throw BadInput{"a timeline's cell is out of range"};
  }
  return cell;
}

Timeline timeline_from(const Json& json) {
  Timeline timeline;
  read(json, "exact", timeline.exact);
  if (required(json, "hidden") != "") timeline.hidden = read_ranks(json, "hidden");
  for (const Json& call : required(json, "calls")) timeline.calls.push_back(call_from(call));
  for (const Json& entry : required(json, "lanes")) {
    if (timeline.lanes.size() == Timeline::max_lanes) throw BadInput{"a timeline has too many lanes"};
    Lane lane{.ranks = read_ranks(entry, "ranks"), .ending = call_from(required(entry, "ending"))};
    read(entry, "earlier", lane.earlier);
    read(entry, "later", lane.later);
    for (const Json& cell : required(entry, "cells")) lane.cells.push_back(cell_from(cell, timeline));
    timeline.lanes.push_back(std::move(lane));
  }
  return timeline;
}

Json sources_json(std::span<const Report> reports) {
  Sources sources;
  std::map<std::string, std::map<std::uint32_t, std::string>> files;
  const auto keep = [&](const Site& site) {
    if (site.line >= max_saved_line || (files.size() == max_saved_files && !files.contains(site.file)))
      return;
    for (const auto& lines : {sources.around(site), sources.outline(site)}) {
      for (const SourceLine& line : lines) files[site.file][line.number] = line.text;
    }
  };
  for (const Report& report : reports) {
    for (const auto* findings : {&report.result.findings, &report.result.inconclusive}) {
      for (const Finding& finding : *findings) {
        for (const auto* sides : {&finding.slip, &finding.cause, &finding.agreed, &finding.stuck}) {
          for (const RankCall& side : *sides) keep(side.call.site);
        }
        for (const Decision& side : finding.decided) keep(side.site);
        for (const AppliedChoice& choice : finding.choices) keep(choice.site);
      }
    }
    for (const PointCoverage& point : report.result.coverage.points) keep(point.site);
    for (const WatchedLine& line : report.result.coverage.never_run) keep(line.site);
    for (const Timeline& timeline : report.timelines) {
      const auto calls = std::span{timeline.calls}.last(std::min(timeline.calls.size(), max_saved_sites));
      for (const RankCall& call : calls) keep(call.call.site);
    }
  }
  Json json = Json::object();
  for (const auto& [file, lines] : files) {
    for (const auto& [number, text] : lines) json[file].push_back({number, text});
  }
  return json;
}

void provide_saved_sources(const Json& sources) {
  if (!sources.is_object() || sources.size() > max_saved_files) throw BadInput{"its 'sources' are damaged"};
  for (const auto& file : sources.items()) {
    std::string text;
    std::uint32_t written = 0;
    for (const Json& line : file.value()) {
      const auto number =
          line.is_array() && line.size() == 2 ? convert<std::uint32_t>(line[0], "sources") : 0;
      if (number <= written || number > 2 * max_saved_line) throw BadInput{"its 'sources' are damaged"};
      text.append(number - written - 1, '\n');
      text += convert<std::string>(line[1], "sources") + '\n';
      written = number;
    }
    provide_source(file.key(), std::move(text));
  }
}

Report report_from(const Json& json) {
  Report report;
  from_json(json, report.result);
  if (json.contains("expected")) report.expected = convert<Verdict>(json["expected"], "expected");
  read_if_present(json, "seconds", report.seconds);
  return report;
}

}  // namespace

std::string to_saved(std::span<const Report> reports) {
  Json results = Json::array();
  Json timelines = Json::array();
  for (const Report& report : reports) {
    Json& result = results.emplace_back(report.result);
    if (report.expected) {
      result["expected"] = name_of(*report.expected);
      result["passed"] = report.passed();
      result["seconds"] = report.seconds;
    }
    Json& own = timelines.emplace_back(Json::array());
    for (const Timeline& timeline : report.timelines) own.push_back(timeline_json(timeline));
  }
  const bool passed = std::ranges::all_of(reports, &Report::passed);
  const bool single = !is_suite(reports);
  const Json document = single ? results.front()
                               : Json{{"format", result_format},
                                      {"version", program_version()},
                                      {"command", "suite"},
                                      {"passed", passed},
                                      {"results", results}};
  // What people read is indented. The bulk that only `report` reads is one last line.
  std::string text = hangfuzz::to_text(document);
  text.resize(text.rfind('\n'));
  const Json drawing{{"timelines", std::move(timelines)}, {"sources", sources_json(reports)}};
  return fmt::format("{},\n  \"drawing\": {}\n}}\n", text, hangfuzz::to_text(drawing, -1));
}

std::vector<Report> from_saved(std::string_view text) {
  const Json json = parse_json(text);
  if (json.contains("pg_config") || json.contains("hangfuzz"))
    throw BadInput{"it is a job's record, which `hangfuzz diagnose` reads"};
  if (json.contains("choices")) throw BadInput{"it is a case, which `hangfuzz replay` runs"};
  check_format(json, result_format);
  std::vector<Report> reports;
  if (json.contains("results")) {
    for (const Json& result : json["results"]) reports.push_back(report_from(result));
    if (!std::ranges::all_of(reports, [](const Report& one) { return one.expected.has_value(); })) {
      throw BadInput{"a result of the suite has no 'expected'"};
    }
  } else {
    reports.push_back(report_from(json));
  }
  if (json.contains("drawing")) {
    const Json& timelines = required(json["drawing"], "timelines");
    if (!timelines.is_array() || timelines.size() != reports.size())
      throw BadInput{"its 'timelines' are damaged"};
    for (std::size_t at = 0; at < reports.size(); ++at) {
      for (const Json& timeline : timelines[at]) reports[at].timelines.push_back(timeline_from(timeline));
    }
    provide_saved_sources(required(json["drawing"], "sources"));
  }
  for (Report& report : reports) fill_in_keys(report.result);
  return reports;
}

}  // namespace hangfuzz::reports
