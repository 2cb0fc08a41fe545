#include "hangfuzz/sim/matcher.hpp"

#include <algorithm>

#include "hangfuzz/sim/early_finish.hpp"
#include "hangfuzz/trace/matching.hpp"

namespace hangfuzz::sim {
namespace {

Meeting*& entry(Series& series, std::uint64_t sequence) {
  return series.open[sequence & (series.open.size() - 1)];
}

void grow(Series& series) {
  std::vector<Meeting*> larger(std::max<std::size_t>(4, series.open.size() * 2));
  for (std::uint64_t sequence = series.oldest; sequence < series.next; ++sequence) {
    larger[sequence & (larger.size() - 1)] = entry(series, sequence);
  }
  series.open = std::move(larger);
}

}  // namespace

void Matcher::reset(bool buffering) {
  for (Meeting* meeting : early_) meeting->listed = false;
  early_.clear();
  meetings_.release_all();
  mover_.reset();
  buffering_ = buffering;
  saw_disagreement_ = false;
}

Meeting& Matcher::open(Series& series) {
  if (series.next - series.oldest == series.open.size()) grow(series);
  Meeting& meeting = meetings_.take();
  meeting.series = &series;
  meeting.members.resize(series.members);
  entry(series, series.next++) = &meeting;
  return meeting;
}

void Matcher::pair(Series& series, int member, Operation& operation) {
  const bool first = operation.call.sequence == series.next;
  Meeting& meeting = first ? open(series) : *entry(series, operation.call.sequence);
  meeting.members[member] = &operation;
  operation.meeting = &meeting;
  if (!first && difference(meeting.measure->call, operation.call) != Difference::none) [[unlikely]] {
    meeting.disagrees = saw_disagreement_ = true;
  }
  if (first || meeting.measure->call.count == any_count) meeting.measure = &operation;
  ++meeting.made;
  if (!meeting.held.empty()) [[unlikely]] {
    release_hosts(meeting, member);
    if (meeting.has(Meeting::everyone)) release_hosts(meeting, Meeting::everyone);
  }
}

void Matcher::release_hosts(Meeting& meeting, int member) {
  const auto [first, end] = meeting.held.equal_range(member);
  for (auto held = first; held != end; ++held) scheduler_->wake(held->second);
  meeting.held.erase(first, end);
}

void Matcher::advance() {
  while (const Operation* operation = streams_->next_started_call()) {
    Meeting& meeting = *operation->meeting;
    if (++meeting.started == meeting.series->members) {
      complete(meeting);
    } else if (can_finish_early(operation->call.op)) {
      meeting.may_finish_early = true;
      if (!std::exchange(meeting.listed, true)) early_.push_back(&meeting);
    }
  }
}

void Matcher::complete(Meeting& meeting) {
  if (meeting.disagrees) return;
  if (meeting.measure->call.op == Op::all_to_all && !check_splits(meeting)) {
    meeting.disagrees = saw_disagreement_ = true;
    return;
  }
  mover_.move_all(meeting);

  Series& series = *meeting.series;
  series.buffered_slots -= meeting.buffered_slots;
  entry(series, meeting.measure->call.sequence) = nullptr;
  while (series.oldest < series.next && entry(series, series.oldest) == nullptr) ++series.oldest;
  for (Operation* member : meeting.members) {
    if (!member->finished) streams_->finish(*member);
    streams_->operations().release(*member);
  }
  meetings_.release(meeting);
}

bool Matcher::finish_early() {
  bool any = false;
  for (Meeting* meeting : early_) {
    if (meeting->may_finish_early) any |= finish_early(*meeting);
    meeting->listed = meeting->may_finish_early;
  }
  std::erase_if(early_, [](const Meeting* meeting) { return !meeting->listed; });
  advance();
  return any;
}

bool Matcher::finish_early(Meeting& meeting) {
  meeting.may_finish_early = false;
  if (meeting.disagrees) return false;
  Series& series = *meeting.series;
  const std::size_t needed = slots_needed(meeting);
  const std::size_t capacity = buffering_ ? series.rules->buffer_slots : 0;
  const bool fits = meeting.buffered_slots != 0 || series.buffered_slots + needed <= capacity;
  // It may fit once earlier messages have been taken.
  meeting.may_finish_early = !fits && needed <= capacity;

  bool any = false;
  for (int member = 0; member < series.members; ++member) {
    Operation* operation = meeting.members[member];
    if (operation == nullptr || !operation->started || operation->finished) continue;
    const EarlyFinish how = early_finish(meeting, member, fits);
    if (how == EarlyFinish::no) continue;
    if (how == EarlyFinish::buffered) {
      operation->buffered = true;
      series.buffered_slots += needed - std::exchange(meeting.buffered_slots, needed);
    }
    // The rank may free its buffers now.
    if (operation->call.op == Op::broadcast && member != root_of(meeting)) operation->input = {};
    Mover::detach_input(*operation);
    if (operation->output) mover_.deliver(meeting, member);
    streams_->finish(*operation);
    any = true;
  }
  return any;
}

}  // namespace hangfuzz::sim
