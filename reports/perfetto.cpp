// The Trace Event format: a process for each timeline, a thread for each lane, and a slice for each call.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/report.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/json.hpp"

namespace hangfuzz::reports {
namespace {

// A simulated call may take no time, and a slice needs some to be seen.
constexpr double shortest_microseconds = 1;

std::string json_string(std::string_view text) { return hangfuzz::to_text(Json(printable(text))); }

struct Slice {
  const Cell* cell = nullptr;
  double start = 0;
  double met = 0;  // When the last lane of its row came.
};

std::vector<std::vector<Slice>> slices_of(const Timeline& timeline) {
  std::vector<std::vector<Slice>> lanes(timeline.lanes.size());
  for (const auto& row : rows_of(timeline)) {
    double met = 0;
    for (std::size_t lane = 0; lane < row.size(); ++lane) {
      if (row[lane] == nullptr) continue;
      const double free = lanes[lane].empty() ? 0 : lanes[lane].back().start + shortest_microseconds;
      lanes[lane].push_back({row[lane], std::max(std::round(std::min(row[lane]->time, 1e9) * 1e6), free)});
      met = std::max(met, lanes[lane].back().start);
    }
    for (std::size_t lane = 0; lane < row.size(); ++lane) {
      if (row[lane] != nullptr) lanes[lane].back().met = met;
    }
  }
  return lanes;
}

std::string slice_fields(const Timeline& timeline, const Cell& cell) {
  const RankCall& call = timeline.calls[cell.call];
  const std::string_view prefix = cell.mark == Mark::none ? "" : "!! ";
  constexpr std::array marks{"", "waits", "slips out of step", "cause"};
  return fmt::format(
      R"("name":{},"cat":"{}","args":{{"group":{},"sequence":{},"site":{},"why":{},"finding":"{}"}})",
      json_string(fmt::format("{}{}", prefix, describe(call))), cell.finished ? "finished" : "unfinished",
      json_string(call.group), cell.sequence, json_string(to_string(call.call.site)),
      json_string(reason_for(call.call.site)), marks.at(static_cast<std::size_t>(cell.mark)));
}

void add_timeline(std::vector<std::string>& events, const Timeline& timeline, int process,
                  std::string_view title) {
  const auto add = [&](std::size_t lane, std::string_view phase, std::string_view fields) {
    events.push_back(fmt::format(R"({{"ph":"{}","pid":{},"tid":{},{}}})", phase, process,
                                 (static_cast<std::size_t>(process) * (Timeline::max_lanes + 1)) + lane,
                                 fields));
  };
  add(0, "M", fmt::format(R"("name":"process_name","args":{{"name":{}}})", json_string(title)));
  const auto lanes = slices_of(timeline);
  double last = 0;
  for (const auto& slices : lanes) last = std::max(last, slices.empty() ? 0 : slices.back().start);
  const double end = std::round(last * 1.05) + shortest_microseconds;
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    // Perfetto puts the number of the thread after its name.
    add(lane, "M",
        fmt::format(R"("name":"thread_name","args":{{"name":{}}})",
                    json_string(phrase(timeline.lanes[lane].ranks) + ", track")));
    for (std::size_t at = 0; at < lanes[lane].size(); ++at) {
      const Slice& slice = lanes[lane][at];
      // A track cannot show calls that overlap, so each ends by the time that the next is made.
      const double next = at + 1 < lanes[lane].size() ? lanes[lane][at + 1].start : end;
      const double stop = slice.cell->finished ? std::min(next, slice.met + shortest_microseconds) : next;
      add(lane, "X",
          fmt::format(R"("ts":{:.0f},"dur":{:.0f},{})", slice.start, stop - slice.start,
                      slice_fields(timeline, *slice.cell)));
    }
    const RankCall& ending = timeline.lanes[lane].ending;
    add(lane, "i",
        fmt::format(R"("ts":{:.0f},"s":"t","name":{},"args":{{"site":{}}})", end,
                    json_string("ends up: " + describe(ending)), json_string(to_string(ending.call.site))));
  }
}

}  // namespace

std::string to_perfetto(std::span<const Report> reports) {
  std::vector<std::string> events;
  int process = 0;
  for (const Report& report : reports) {
    const Result& result = report.result;
    for (std::size_t at = 0; at < report.timelines.size(); ++at) {
      const std::string what =
          at < result.findings.size() ? result.findings[at].summary : conclusion_of(result);
      add_timeline(events, report.timelines[at], ++process, join({describe(result.job), what}, ": "));
    }
  }
  return fmt::format("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", join(events, ",\n"));
}

}  // namespace hangfuzz::reports
