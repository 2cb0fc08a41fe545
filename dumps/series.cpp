#include "hangfuzz/dumps/series.hpp"

#include <algorithm>
#include <array>
#include <compare>
#include <limits>
#include <map>
#include <set>

#include "hangfuzz/trace/matching.hpp"

namespace hangfuzz::dumps {
namespace {

constexpr std::uint64_t left_out = std::numeric_limits<std::uint64_t>::max();

// One rank's collectives on one group.
struct Series {
  int rank = no_rank;
  bool wrapped = false;
  bool numbers_batches = false;
  std::vector<Event*> calls{};
  std::size_t finished = 0;  // How many come before the end of the last finished one.
  // Among those, the ones that were never marked: they raised, or nobody had looked at them yet.
  std::set<std::size_t> unmarked{};

  [[nodiscard]] std::uint64_t id(std::size_t at) const { return calls[at]->call.sequence; }
};

// One way to number a group's calls, by series and then by call.
struct Reading {
  std::vector<std::vector<std::uint64_t>> numbers{};
  bool guessed = false;
};

// What speaks against a reading, the weightiest first.
struct Objections {
  int disagreements = 0;
  int never_came = 0;  // Ranks that have not made a call which another has finished with them.
  int lagging = 0;     // Ranks that have not finished it.

  auto operator<=>(const Objections&) const = default;
};

std::vector<std::vector<Series>> series_by_group(Assembly& assembly) {
  std::vector<std::vector<Series>> groups(assembly.trace.groups.size());
  for (int rank = 0; rank < std::ssize(assembly.trace.ranks); ++rank) {
    std::set<int> numbers_batches;
    for (Event& event : assembly.trace.ranks[rank].events) {
      if (assembly.extras[rank][event.index].took_collectives_number)
        numbers_batches.insert(event.call.group);
      if (!is_collective(event.call.op)) continue;
      auto& group = groups[event.call.group];
      if (group.empty() || group.back().rank != rank)
        group.push_back({.rank = rank, .wrapped = assembly.wrapped.contains(rank)});
      Series& series = group.back();
      series.calls.push_back(&event);
      if (assembly.extras[rank][event.index].seen < Seen::retired) continue;
      for (; series.finished < series.calls.size(); ++series.finished) {
        const Event& earlier = *series.calls[series.finished];
        const Extra& extra = assembly.extras[rank][earlier.index];
        if (extra.recorded_first && extra.seen == Seen::scheduled && earlier.call.op != Op::split)
          series.unmarked.insert(series.finished);
      }
    }
    for (const int id : numbers_batches) {
      if (!groups[id].empty() && groups[id].back().rank == rank) groups[id].back().numbers_batches = true;
    }
  }
  return groups;
}

// Not so where a group was made again under its name.
bool rises(const Series& series) {
  return std::ranges::adjacent_find(series.calls, std::ranges::greater_equal{}, [](const Event* event) {
           return event->call.sequence;
         }) == series.calls.end();
}

bool has_gaps(const Series& series) {
  const std::uint64_t first = series.wrapped ? series.id(0) : 1;
  return series.numbers_batches || series.id(series.calls.size() - 1) - first + 1 != series.calls.size();
}

bool is_plain(const Series& series) { return series.unmarked.empty() && !has_gaps(series); }

// Whether no rank has skipped a number that another has used.
bool gaps_agree(const std::vector<Series>& group, const Reading& reading) {
  std::set<std::uint64_t> all;
  for (const auto& numbers : reading.numbers) all.insert(numbers.begin(), numbers.end());
  for (std::size_t member = 0; member < group.size(); ++member) {
    auto own = reading.numbers[member];
    std::erase(own, left_out);
    const auto first = group[member].wrapped ? all.find(own.front()) : all.begin();
    if (std::distance(first, all.upper_bound(own.back())) != std::ssize(own)) return false;
  }
  return true;
}

// Without the start of the count, all that is known is that finished calls have met their partners.
void count_again(const std::vector<Series>& group, Reading& reading) {
  reading.guessed = std::ranges::any_of(group, &Series::wrapped);
  for (std::size_t member = 0; member < group.size(); ++member) {
    std::uint64_t count = 0;
    for (std::size_t at = 0; at < group[member].calls.size(); ++at) {
      std::uint64_t& number = reading.numbers[member][at];
      if (number != left_out) number = reading.guessed && at < group[member].finished ? 0 : ++count;
    }
  }
}

// Takes unmarked calls to have raised, if they are at least `age` seconds older than the rank's last.
Reading read_series(const std::vector<Series>& group, double age) {
  Reading reading;
  for (const Series& series : group) {
    auto& numbers = reading.numbers.emplace_back();
    std::uint64_t raised = 0;
    for (std::size_t at = 0; at < series.calls.size(); ++at) {
      const bool has_raised =
          series.unmarked.contains(at) && series.calls.back()->time - series.calls[at]->time >= age;
      numbers.push_back(has_raised ? left_out : series.id(at) - raised);
      raised += has_raised ? 1 : 0;
    }
  }
  if (!gaps_agree(group, reading)) count_again(group, reading);
  return reading;
}

Objections objections_to(const std::vector<Series>& group, const Reading& reading) {
  std::map<std::pair<bool, std::uint64_t>, const Call*> first_calls;
  Objections objections;
  std::uint64_t finished_by_all = 0;
  for (std::size_t member = 0; member < group.size(); ++member) {
    const Series& series = group[member];
    for (std::size_t at = 0; at < series.calls.size(); ++at) {
      const Call& call = series.calls[at]->call;
      const std::uint64_t number = reading.numbers[member][at];
      if (number == 0) continue;
      // Calls that differ and so never finished must not be explained away as having all raised.
      const bool raised = number == left_out;
      const Call* first =
          first_calls.try_emplace({raised, raised ? call.sequence : number}, &call).first->second;
      objections.disagreements += difference(*first, call) == Difference::none ? 0 : 1;
      if (!raised && at < series.finished && needs_everyone(call))
        finished_by_all = std::max(finished_by_all, number);
    }
  }
  for (std::size_t member = 0; member < group.size(); ++member) {
    const auto& numbers = reading.numbers[member];
    const std::size_t finished = group[member].finished;
    objections.never_came += numbers.back() < finished_by_all ? 1 : 0;
    objections.lagging += (finished == 0 ? 0 : numbers[finished - 1]) < finished_by_all ? 1 : 0;
  }
  return objections;
}

Reading best_reading(const std::vector<Series>& group, Backend backend) {
  constexpr double never = std::numeric_limits<double>::infinity();
  constexpr double noticed_within = 2;  // NCCL2 looks at its calls once a second.
  Reading best = read_series(group, never);
  Objections fewest = objections_to(group, best);
  for (const double age : std::array{noticed_within, -never}) {
    Reading other = read_series(group, age);
    const Objections objections = objections_to(group, other);
    // Gloo marks a call as soon as it finishes, so there the benefit of the doubt goes the other way.
    const bool wins_tie = backend == Backend::gloo && objections == fewest && objections.disagreements == 0;
    if (objections >= fewest && !wins_tie) continue;
    best = std::move(other);
    fewest = objections;
  }
  // Gaps that agree in the rings may have differed before them.
  const bool may_have_drifted =
      std::ranges::any_of(group, &Series::wrapped) && std::ranges::any_of(group, has_gaps);
  if (may_have_drifted && fewest.disagreements + fewest.never_came > 0) count_again(group, best);
  return best;
}

void remove_raised(Assembly& assembly, int rank) {
  auto& events = assembly.trace.ranks[rank].events;
  auto& extras = assembly.extras[rank];
  std::erase_if(events, [](const Event& event) { return event.call.sequence == left_out; });
  for (std::size_t at = 0; at < events.size(); ++at) {
    extras[at] = extras[events[at].index];
    events[at].index = at;
  }
  extras.resize(events.size());
}

}  // namespace

void number_series(Assembly& assembly) {
  const auto groups = series_by_group(assembly);
  std::set<int> ranks_that_raised;
  for (int id = 0; id < std::ssize(groups); ++id) {
    const auto& group = groups[id];
    if (std::ranges::all_of(group, is_plain) || !std::ranges::all_of(group, rises)) continue;
    const Reading reading = best_reading(group, assembly.trace.groups[id].backend);
    if (reading.guessed) assembly.order_guessed.insert(id);
    for (std::size_t member = 0; member < group.size(); ++member) {
      for (std::size_t at = 0; at < group[member].calls.size(); ++at) {
        Call& call = group[member].calls[at]->call;
        const std::uint64_t number = reading.numbers[member][at];
        if (number == left_out) {
          assembly.raised.emplace_back(group[member].rank, call);
          ranks_that_raised.insert(group[member].rank);
        }
        call.sequence = number;
      }
    }
  }
  for (const int rank : ranks_that_raised) remove_raised(assembly, rank);
}

}  // namespace hangfuzz::dumps
