#include "hangfuzz/fuzz/rejoining.hpp"

#include <algorithm>
#include <span>

#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::fuzz {
namespace {

// Replicas are read as a step begins, and DDP complains a step late, so one would not do.
constexpr int steps_alike = 2;
// A run goes on to an evaluation, a save or the job's end that is this near.
constexpr std::size_t horizon = 12;

using Counters = std::map<std::uint64_t, std::int64_t>;

Course::OfRank summary_of(const detail::StepEnd& step, const std::set<std::uint64_t>& ignored,
                          Counters& counters, std::uint64_t digest) {
  for (const auto& [name, value] : step.counters) {
    if (ignored.contains(name)) continue;
    if (const auto old = counters.extract(name)) digest -= mix(name, old.mapped());
    if (value) digest += mix(name, counters[name] = *value);
  }
  return {.kind = mix(step.calls_digest, step.branches),
          .calls = step.calls,
          .counters = digest,
          .files = step.files};
}

std::uint64_t kind_of(const Course::Step& step) {
  std::uint64_t kind = 0;
  for (const Course::OfRank& rank : step.ranks) kind = mix(kind, rank.kind);
  return kind;
}

}  // namespace

void CourseRecorder::begin(int world_size) { by_rank_.assign(world_size, {}); }

bool CourseRecorder::may_end(int rank, detail::StepEnd step) {
  by_rank_[rank].push_back(std::move(step));
  return false;
}

std::set<std::uint64_t> CourseRecorder::ignored(std::size_t steps) const {
  struct History {
    std::vector<std::optional<std::int64_t>> values;  // By rank.
    std::size_t changes = 0;
    bool differs = false;
  };
  std::map<std::uint64_t, History> histories;
  for (std::size_t step = 0; step < steps; ++step) {
    std::set<History*> changed;
    for (std::size_t rank = 0; rank < by_rank_.size(); ++rank) {
      for (const auto& [name, value] : by_rank_[rank][step].counters) {
        History& history = histories[name];
        history.values.resize(by_rank_.size());
        history.values[rank] = value;
        changed.insert(&history);
      }
    }
    for (History* history : changed) {
      ++history->changes;
      history->differs |=
          std::ranges::adjacent_find(history->values, std::not_equal_to{}) != history->values.end();
    }
  }
  std::set<std::uint64_t> names;
  for (const auto& [name, history] : histories) {
    if (history.differs && (history.changes == 1 || history.changes > steps / 2)) names.insert(name);
  }
  return names;
}

Course CourseRecorder::finish() const {
  const std::size_t steps = std::ranges::min_element(by_rank_, {}, std::ranges::size)->size();
  Course course{.steps = std::vector<Course::Step>(steps, {.replicas_agree = true}),
                .ignored = ignored(steps)};
  for (const std::vector<detail::StepEnd>& ends : by_rank_) {
    Counters counters;
    std::uint64_t digest = 0;
    for (std::size_t at = 0; at < steps; ++at) {
      Course::Step& step = course.steps[at];
      digest = step.ranks.emplace_back(summary_of(ends[at], course.ignored, counters, digest)).counters;
      step.replicas_agree &= ends[at].replicas == by_rank_.front()[at].replicas;
    }
  }
  return course;
}

void Rejoining::begin(int world_size) {
  state_ = {.ranks = std::vector<Rank>(world_size), .unsettled = last_step_ + 1};
}

bool Rejoining::may_end(int rank, detail::StepEnd step) {
  Rank& own = state_.ranks[rank];
  const std::uint64_t digest = own.steps.empty() ? 0 : own.steps.back().counters;
  own.steps.push_back(summary_of(step, plain_->ignored, own.counters, digest));
  own.replicas.push_back(step.replicas);
  if (std::exchange(state_.applied, step.choices) != step.choices)
    state_.unsettled = std::max(state_.unsettled, own.steps.size());

  const auto is_behind = [&](const Rank& other) { return other.steps.size() <= state_.judged; };
  if (state_.judged >= plain_->steps.size() || std::ranges::any_of(state_.ranks, is_behind)) return false;
  judge(state_.judged++);
  return state_.applied >= choices_ && state_.alike >= steps_alike && nothing_new_is_near();
}

void Rejoining::judge(std::size_t step) {
  const Course::Step& plain = plain_->steps[step];
  const Rank& first = state_.ranks.front();
  bool is_alike = step >= state_.unsettled;
  for (std::size_t rank = 0; rank < plain.ranks.size(); ++rank) {
    const Course::OfRank& now = state_.ranks[rank].steps[step];
    const Course::OfRank& then = plain.ranks[rank];
    if (now.kind != then.kind) state_.detour += mix(now.kind, rank);
    const bool has_slipped = now.calls - then.calls != first.steps[step].calls - plain.ranks.front().calls;
    const bool has_drifted =
        plain.replicas_agree && state_.ranks[rank].replicas[step] != first.replicas[step];
    is_alike &= now.kind == then.kind && now.counters == then.counters && now.files == then.files &&
                !has_slipped && !has_drifted;
  }
  state_.alike = is_alike ? state_.alike + 1 : 0;
  if (is_alike) {
    state_.kinds.insert(kind_of(plain));
  } else {
    state_.kinds.clear();
  }
}

bool Rejoining::nothing_new_is_near() const {
  const auto rest = std::span{plain_->steps}.subspan(state_.judged);
  const auto is_known = [&](const Course::Step& step) { return state_.kinds.contains(kind_of(step)); };
  return rest.size() > horizon && std::ranges::all_of(rest.first(horizon), is_known);
}

}  // namespace hangfuzz::fuzz
