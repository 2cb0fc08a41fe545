#include "hangfuzz/reports/timeline.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "hangfuzz/trace/diagnosis.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/matching.hpp"

namespace hangfuzz::reports {
namespace {

constexpr std::size_t max_cells = 20'000;
constexpr std::size_t rows_around_marks = 6;

// Group, peer and device are left out: ranks that play one part in different groups are alike.
std::uint64_t likeness_of(const RankRecord& record) {
  std::uint64_t hash = mix(0, static_cast<std::uint64_t>(record.state));
  for (const Event& event : record.events) {
    const Call& call = event.call;
    const auto kinds = static_cast<unsigned>(call.op) << 16U | static_cast<unsigned>(call.dtype) << 8U |
                       static_cast<unsigned>(event.progress);
    hash =
        mix(mix(hash, std::uint64_t{call.site.line} << 32U | kinds), static_cast<std::uint64_t>(call.count));
  }
  return hash;
}

// Ranks by their part in the finding and, if `exact`, by all of their calls. Those in the cause come first.
std::vector<RankSet> group_ranks(const Trace& trace, const Finding& finding,
                                 const std::vector<RankCall>& endings, bool exact) {
  std::vector<std::uint64_t> keys(trace.ranks.size());
  std::uint64_t part = 0;
  for (const auto* sides : {&finding.slip, &finding.cause, &endings}) {
    for (const RankCall& side : *sides) {
      ++part;
      for (const int rank : side.ranks.to_vector()) {
        if (rank < std::ssize(keys)) keys[rank] = mix(keys[rank], part);
      }
    }
  }
  std::vector<RankSet> groups;
  std::unordered_map<std::uint64_t, std::size_t> places;
  for (int rank = 0; rank < std::ssize(keys); ++rank) {
    const auto [place, is_new] = places.try_emplace(
        exact ? mix(keys[rank], likeness_of(trace.ranks[rank])) : keys[rank], groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].insert(rank);
  }
  return groups;
}

class TimelineBuilder {
 public:
  TimelineBuilder(const Trace& trace, const Finding& finding) : trace_(trace), finding_(finding) {}

  Timeline build() && {
    make_lanes();
    for (Lane& lane : timeline_.lanes) fill(lane);
    order_rows(pair_cells());
    crop();
    drop_unused_calls();
    return std::move(timeline_);
  }

 private:
  [[nodiscard]] const std::vector<Event>& events_of(const Lane& lane) const {
    return trace_.ranks[lane.ranks.first()].events;
  }

  void make_lanes() {
    const auto endings = where_ranks_are(trace_);
    auto groups = group_ranks(trace_, finding_, endings, true);
    if (groups.size() > Timeline::max_lanes) {
      groups = group_ranks(trace_, finding_, endings, false);
      timeline_.exact = false;
    }
    const auto side_with = [](const std::vector<RankCall>& sides, const RankSet& ranks) {
      return std::ranges::find_if(sides,
                                  [&](const RankCall& side) { return side.ranks.contains(ranks.first()); });
    };
    if (groups.size() > Timeline::max_lanes) {
      std::ranges::stable_partition(groups, [&](const RankSet& ranks) {
        return side_with(finding_.cause, ranks) != finding_.cause.end();
      });
    }
    for (RankSet& ranks : groups) {
      if (timeline_.lanes.size() == Timeline::max_lanes) {
        for (const auto range : ranks.ranges()) timeline_.hidden.insert(range);
        continue;
      }
      RankCall ending = *side_with(endings, ranks);
      ending.ranks = ranks;
      timeline_.lanes.push_back({.ranks = std::move(ranks), .ending = std::move(ending)});
    }
  }

  [[nodiscard]] Mark mark_of(int rank, const Event& event) const {
    const Call& call = event.call;
    const auto is_this = [&](const RankCall& side) {
      // A side whose ranks differ in group or number has none.
      const bool numbered = side.call.sequence == 0 ? event.progress != Progress::completed
                                                    : side.call.sequence == call.sequence;
      const bool grouped = side.call.group == no_group ||
                           (side.call.group == call.group && side.call.communicator == call.communicator);
      return numbered && grouped && side.call.op == call.op && same_line(side.call.site, call.site) &&
             (side.call.peer == no_rank || side.call.peer == call.peer) && side.ranks.contains(rank);
    };
    if (std::ranges::any_of(finding_.cause, is_this)) return Mark::cause;
    if (std::ranges::any_of(finding_.slip, is_this)) return Mark::slip;
    return std::ranges::any_of(finding_.waits, is_this, &Wait::waiting) ? Mark::wait : Mark::none;
  }

  void fill(Lane& lane) {
    for (const Event& event : events_of(lane)) {
      const Call& call = event.call;
      const bool connecting = is_connecting(event.progress);
      const auto [known, is_new] =
          calls_.try_emplace({call.op, call.group, call.count, call.dtype, call.reduction, call.peer,
                              call.site.file, call.site.line, call.site.origin, call.site.frames, connecting},
                             static_cast<std::uint32_t>(timeline_.calls.size()));
      if (is_new) {
        timeline_.calls.push_back(
            {.call = call, .group = trace_.groups[call.group].name, .connecting = connecting});
        timeline_.calls.back().call.sequence = 0;
      }
      lane.cells.push_back({.call = known->second,
                            .sequence = call.sequence,
                            .time = event.time,
                            .finished = event.progress == Progress::completed,
                            .mark = mark_of(lane.ranks.first(), event)});
    }
    if (!lane.cells.empty()) lane.earlier = events_of(lane).front().index;
  }

  // A rank of the lane that takes part in the call.
  int partner_in(std::size_t lane, const Call& call) {
    const RankSet& ranks = timeline_.lanes[lane].ranks;
    if (is_point_to_point(call.op)) return ranks.contains(call.peer) ? call.peer : no_rank;
    const auto [known, is_new] = partners_.try_emplace({lane, call.group}, no_rank);
    if (is_new) {
      const auto& members = trace_.groups[call.group].members;
      const auto found = std::ranges::find_if(members, [&](int rank) { return ranks.contains(rank); });
      if (found != members.end()) known->second = *found;
    }
    return known->second;
  }

  // Where in the lane the call is that pairs with `key`.
  std::optional<std::size_t> position_in(std::size_t lane, const Call& call, const PairingKey& key) {
    int rank = partner_in(lane, call);
    if (rank == no_rank || (is_point_to_point(call.op) && call.sequence == 0)) return std::nullopt;
    // Only like ranks have their calls in the same positions.
    if (!timeline_.exact) rank = timeline_.lanes[lane].ranks.first();
    const auto [positions, is_new] = positions_.try_emplace(rank);
    const auto& events = trace_.ranks[rank].events;
    for (std::size_t at = 0; is_new && at < events.size(); ++at)
      positions->second[pairing_key(rank, events[at].call)] = at;
    const auto found = positions->second.find(key);
    if (found == positions->second.end() || found->second >= timeline_.lanes[lane].cells.size())
      return std::nullopt;
    return found->second;
  }

  // Numbers the pairings from 1, in Cell::row, and returns how many cells each has.
  std::vector<std::size_t> pair_cells() {
    std::vector<std::size_t> sizes{0};
    auto& lanes = timeline_.lanes;
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      for (std::size_t at = 0; at < lanes[lane].cells.size(); ++at) {
        if (lanes[lane].cells[at].row != 0) continue;
        const auto pairing = lanes[lane].cells[at].row = static_cast<std::uint32_t>(sizes.size());
        sizes.push_back(1);
        const Call& call = events_of(lanes[lane])[at].call;
        for (std::size_t other = lane + 1; other < lanes.size(); ++other) {
          const auto position = position_in(other, call, pairing_key(lanes[lane].ranks.first(), call));
          if (!position || lanes[other].cells[*position].row != 0) continue;
          lanes[other].cells[*position].row = pairing;
          ++sizes.back();
        }
      }
    }
    return sizes;
  }

  // Rows keep each lane's order. Where lanes make the same calls in opposite orders, a pairing is split.
  void order_rows(std::vector<std::size_t> unplaced) {
    std::vector<std::span<Cell>> rests;
    for (Lane& lane : timeline_.lanes) rests.emplace_back(lane.cells);
    for (;; ++rows_) {
      std::erase_if(rests, [](auto rest) { return rest.empty(); });
      if (rests.empty()) return;
      const auto urgency = [&](std::span<Cell> rest) {
        const auto heads = std::ranges::count(rests, rest[0].row, [](auto other) { return other[0].row; });
        return std::pair{static_cast<std::size_t>(heads) != unplaced[rest[0].row], rest[0].time};
      };
      const auto pairing = std::ranges::min(rests, {}, urgency)[0].row;
      for (auto& rest : rests) {
        if (rest[0].row != pairing) continue;
        --unplaced[pairing];
        rest[0].row = static_cast<std::uint32_t>(rows_);
        rest = rest.subspan(1);
      }
    }
  }

  // Keeps what leads up to the marks, from where every lane's record has begun.
  void crop() {
    std::size_t first_mark = rows_;
    std::size_t last_mark = 0;
    std::size_t begin = 0;
    for (const Lane& lane : timeline_.lanes) {
      if (lane.earlier > 0) begin = std::max<std::size_t>(begin, lane.cells.front().row);
      for (const Cell& cell : lane.cells) {
        if (cell.mark == Mark::none) continue;
        first_mark = std::min<std::size_t>(first_mark, cell.row);
        last_mark = std::max<std::size_t>(last_mark, cell.row);
      }
    }
    const std::size_t end = first_mark == rows_ ? rows_ : std::min(rows_, last_mark + 1 + rows_around_marks);
    const auto back = [](std::size_t from, std::size_t rows) { return from - std::min(from, rows); };
    if (begin + rows_around_marks > first_mark) begin = back(first_mark, rows_around_marks);
    begin = std::max(
        begin, back(std::min(first_mark, end), max_cells / std::max<std::size_t>(timeline_.lanes.size(), 1)));
    begin = std::max(begin, back(end, Timeline::max_rows));
    for (Lane& lane : timeline_.lanes) {
      lane.later = std::erase_if(lane.cells, [&](const Cell& cell) { return cell.row >= end; });
      lane.earlier += std::erase_if(lane.cells, [&](const Cell& cell) { return cell.row < begin; });
      for (Cell& cell : lane.cells) cell.row -= static_cast<std::uint32_t>(begin);
    }
  }

  void drop_unused_calls() {
    const auto all = std::exchange(timeline_.calls, {});
    std::unordered_map<std::uint32_t, std::uint32_t> numbers;
    for (Lane& lane : timeline_.lanes) {
      for (Cell& cell : lane.cells) {
        const auto [number, is_new] =
            numbers.try_emplace(cell.call, static_cast<std::uint32_t>(numbers.size()));
        if (is_new) timeline_.calls.push_back(all[cell.call]);
        cell.call = number->second;
      }
    }
  }

  using CallKey = std::tuple<Op, int, std::int64_t, DType, Reduction, int, std::string_view, std::uint32_t,
                             std::string_view, std::string_view, bool>;

  const Trace& trace_;
  const Finding& finding_;
  Timeline timeline_;
  std::size_t rows_ = 0;
  std::map<CallKey, std::uint32_t> calls_;
  std::map<std::pair<std::size_t, int>, int> partners_;
  std::map<int, std::map<PairingKey, std::size_t>> positions_;
};

}  // namespace

Timeline timeline_of(const Trace& trace, const Finding* finding) {
  const Finding none;
  return TimelineBuilder{trace, finding == nullptr ? none : *finding}.build();
}

std::vector<std::vector<const Cell*>> rows_of(const Timeline& timeline) {
  std::vector<std::vector<const Cell*>> rows;
  for (std::size_t lane = 0; lane < timeline.lanes.size(); ++lane) {
    for (const Cell& cell : timeline.lanes[lane].cells) {
      if (cell.row >= rows.size()) rows.resize(cell.row + 1, std::vector<const Cell*>(timeline.lanes.size()));
      rows[cell.row][lane] = &cell;
    }
  }
  std::erase_if(rows, [](const auto& row) { return std::ranges::count(row, nullptr) == std::ssize(row); });
  return rows;
}

}  // namespace hangfuzz::reports
