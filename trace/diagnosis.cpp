#include "hangfuzz/trace/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "hangfuzz/trace/pairings.hpp"
#include "hangfuzz/trace/slip.hpp"
#include "hangfuzz/trace/summary.hpp"
#include "hangfuzz/trace/wait_graph.hpp"

namespace hangfuzz {
namespace {

// Where a rank is, as far as a cause or a list of stuck ranks is concerned.
Call whereabouts(const RankRecord& record) {
  switch (record.state) {
    case HostState::blocked:
      return record.place;
    case HostState::exiting:
    case HostState::finished:
      return {.op = Op::exit, .site = record.place.site};
    case HostState::crashed:
      return {.op = Op::crash, .site = record.place.site};
    default:
      return {.op = Op::absent, .site = record.place.site};
  }
}

template <class Predicate>
std::vector<RankCall> places_of(const Trace& trace, Predicate wanted) {
  Sides sides{trace, Sides::Detail::lines};
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    const RankRecord& record = trace.ranks[rank];
    const bool connecting = !record.events.empty() && is_connecting(record.events.back().progress);
    if (wanted(rank, record)) sides.add(rank, whereabouts(record), connecting);
  }
  return std::move(sides).take();
}

std::vector<RankCall> places_in(const Trace& trace, HostState state) {
  return places_of(trace, [&](int /*rank*/, const RankRecord& record) { return record.state == state; });
}

const Caller* find_dissenter(const std::vector<Caller>& callers) {
  // A count that is not known agrees with all, so it cannot be the measure.
  const auto counted =
      std::ranges::find_if(callers, [](auto& one) { return one.event->call.count != any_count; });
  const Call& measure = (counted == callers.end() ? callers.front() : *counted).event->call;
  const auto found = std::ranges::find_if(callers, [&](const Caller& other) {
    return difference(measure, other.event->call) != Difference::none;
  });
  return found == callers.end() ? nullptr : &*found;
}

std::vector<RankCall> agreed_before(const Pairings& pairings, const Caller& caller) {
  constexpr std::size_t shown = 3;
  std::vector<RankCall> agreed;
  const auto& events = pairings.trace().ranks[caller.rank].events;
  for (auto event = events.rbegin(); event != events.rend() && agreed.size() < shown; ++event) {
    if (event->index >= caller.event->index || event->progress != Progress::completed) continue;
    const auto& callers = pairings.companions({caller.rank, &*event});
    if (find_dissenter(callers) != nullptr) continue;
    const GroupRecord& group = pairings.trace().groups.at(event->call.group);
    RankCall call{.ranks = RankSet{caller.rank}, .call = event->call, .group = group.name};
    if (is_collective(event->call.op)) {
      for (const Caller& other : callers) call.ranks.insert(other.rank);
      if (call.ranks.size() > 1) call.call.device = host_device;
    }
    agreed.insert(agreed.begin(), std::move(call));
  }
  return agreed;
}

// Fills in what led up to the cause, where `caller` and `other_rank` fell out.
void look_back(Finding& finding, const Pairings& pairings, const Caller& caller, int other_rank) {
  finding.backend = pairings.trace().groups.at(caller.event->call.group).backend;
  const auto slip = find_slip(pairings, caller, other_rank);
  finding.slip = sides_of(pairings.trace(), slip);
  finding.agreed = agreed_before(pairings, slip.empty() ? caller : slip.front());
}

std::optional<Finding> find_name_collision(const Trace& trace) {
  std::map<std::pair<std::string_view, Backend>, int> first_with_name;
  for (int id = 0; id < std::ssize(trace.groups); ++id) {
    const GroupRecord& group = trace.groups[id];
    if (!group.rendezvous) continue;
    const int first = first_with_name.try_emplace({group.name, group.backend}, id).first->second;
    if (trace.groups[first].members == group.members) continue;
    Finding finding{.kind = Verdict::mismatch, .backend = group.backend};
    for (const int side : {first, id}) {
      finding.cause.push_back({.ranks = RankSet::of(trace.groups[side].members),
                               .call = {.op = Op::new_group, .group = side, .site = trace.groups[side].site},
                               .group = group.name});
    }
    finding.summary = fmt::format("the group of {} and the group of {} are both created under the name '{}'",
                                  phrase(finding.cause[0].ranks), phrase(finding.cause[1].ranks), group.name);
    return finding;
  }
  return std::nullopt;
}

std::optional<Finding> find_mismatch(const Pairings& pairings) {
  const std::vector<Caller>* first = nullptr;
  std::pair<double, std::uint64_t> first_made;
  for (const auto& [key, callers] : pairings.calls()) {
    if (key.sequence == 0 || find_dissenter(callers) == nullptr) continue;
    // A pairing is made when the last of its calls is, and all that follows from it comes later.
    std::pair<double, std::uint64_t> made{};
    for (const Caller& caller : callers) made = std::max(made, {caller.event->time, caller.event->index});
    const bool same_series = first != nullptr && is_collective(callers[0].event->call.op) &&
                             is_collective((*first)[0].event->call.op) &&
                             (*first)[0].event->call.group == key.group &&
                             (*first)[0].event->call.communicator == key.communicator;
    if (first == nullptr || (made < first_made && !same_series))
      std::tie(first, first_made) = std::pair{&callers, made};
  }
  if (first == nullptr) return std::nullopt;

  Finding finding{.kind = Verdict::mismatch, .cause = sides_of(pairings.trace(), *first)};
  finding.summary = summary::of_mismatch(finding.cause);
  look_back(finding, pairings, first->front(), find_dissenter(*first)->rank);
  return finding;
}

std::optional<Finding> find_crash(const Pairings& pairings) {
  const Trace& trace = pairings.trace();
  Finding finding{.kind = Verdict::crash, .cause = places_in(trace, HostState::crashed)};
  if (finding.cause.empty()) return std::nullopt;
  const RankRecord& first = trace.ranks[finding.cause.front().ranks.first()];
  RankSet alike;
  for (const int rank : finding.cause.front().ranks.to_vector()) {
    if (trace.ranks[rank].error == first.error) alike.insert(rank);
  }
  finding.summary = fmt::format("{} crashed: {}", phrase(alike), first.error);
  if (!first.place.site.known() && !first.events.empty() && first.events.back().call.site.known()) {
    const Call& last = first.events.back().call;
    finding.notes.push_back(fmt::format("rank {}'s last call was {} at {}", alike.first(), name_of(last.op),
                                        to_string(last.site)));
  }
  return finding;
}

// Links at the same op and line are folded, so that a ring of a thousand sends is one edge.
std::vector<Wait> fold_links(const Trace& trace, std::span<const Blockage> links) {
  std::vector<Wait> waits;
  for (const Blockage& link : links) {
    for (RankCall& side : sides_of(trace, link.waiting)) {
      const auto alike = std::ranges::find_if(waits, [&](const Wait& wait) {
        const Call& call = wait.waiting.call;
        return is_point_to_point(call.op) && call.op == side.call.op && same_line(call.site, side.call.site);
      });
      if (alike == waits.end()) {
        waits.push_back({std::move(side), link.awaited});
        continue;
      }
      alike->waiting.call.peer = no_rank;
      for (const auto range : side.ranks.ranges()) alike->waiting.ranks.insert(range);
      for (const auto range : link.awaited.ranges()) alike->awaited.insert(range);
    }
  }
  return waits;
}

void explain_absence(Finding& finding, const Pairings& pairings, const Blockage& last) {
  const Trace& trace = pairings.trace();
  const auto awaited = [&](auto... states) {
    return places_of(trace, [&](int rank, const RankRecord& record) {
      return last.awaited.contains(rank) && ((record.state == states) || ...);
    });
  };
  const Caller& caller = last.waiting.front();
  const GroupRecord& group = trace.groups.at(caller.event->call.group);
  const auto any_host = [&](HostState state) {
    return std::ranges::find(trace.ranks, state, &RankRecord::state) != trace.ranks.end();
  };

  auto missing = awaited(HostState::exiting, HostState::finished);
  if (!missing.empty()) {
    // Gloo raises at once when a peer is gone. NCCL does not notice, so a host that needs the result hangs.
    const bool noticed = group.backend == Backend::gloo && caller.event->progress != Progress::connecting;
    finding.kind = noticed || !any_host(HostState::blocked) ? Verdict::mismatch : Verdict::hang;
  } else {
    // A rank that is known to be elsewhere explains the wait; one without a record may well have come.
    missing = awaited(HostState::running);
    if (missing.empty()) missing = awaited(HostState::unknown);
    if (missing.empty()) missing = awaited(HostState::blocked, HostState::crashed);
    const bool may_move = any_host(HostState::running) || any_host(HostState::unknown);
    finding.kind = may_move ? Verdict::timeout : Verdict::hang;
  }
  finding.cause = sides_of(trace, last.waiting);
  finding.summary = summary::of_absence(finding.kind, finding.cause.front(), missing.front(),
                                        trace.timeout_of(*caller.event));
  if (trace.ranks[missing.front().ranks.first()].state == HostState::unknown) {
    finding.summary = summary::of_silence(finding.cause.front(), missing.front().ranks);
  }
  finding.cause.insert(finding.cause.end(), missing.begin(), missing.end());
  look_back(finding, pairings, caller, missing.front().ranks.first());
}

std::optional<Finding> find_wait(const Pairings& pairings) {
  const Trace& trace = pairings.trace();
  const WaitChain chain = follow_waits(pairings);
  if (chain.links.empty()) return std::nullopt;
  Finding finding{.kind = Verdict::hang, .waits = fold_links(trace, chain.links)};
  if (!chain.cycle_start) {
    explain_absence(finding, pairings, chain.links.back());
    return finding;
  }
  std::vector<Caller> cycle;
  for (const Blockage& link : std::span{chain.links}.subspan(*chain.cycle_start)) {
    cycle.insert(cycle.end(), link.waiting.begin(), link.waiting.end());
  }
  std::ranges::stable_sort(cycle, {}, &Caller::rank);
  finding.cause = sides_of(trace, cycle);
  finding.summary = summary::of_cycle(finding.cause);
  look_back(finding, pairings, cycle.front(), cycle.front().rank);
  return finding;
}

// `op` is store_wait or outside_wait.
std::optional<Finding> find_lone_wait(const Trace& trace, Op op) {
  Finding finding{.kind = Verdict::hang};
  finding.cause = places_of(trace, [op](int /*rank*/, const RankRecord& record) {
    return record.state == HostState::blocked && record.place.op == op;
  });
  if (finding.cause.empty()) return std::nullopt;
  if (op == Op::store_wait && !places_in(trace, HostState::running).empty()) finding.kind = Verdict::timeout;
  const RankSet& ranks = finding.cause.front().ranks;
  finding.summary =
      fmt::format("{} wait{} {}{}", phrase(ranks), ranks.size() == 1 ? "s" : "",
                  op == Op::store_wait ? "on the store for a key that no rank sets"
                                       : "for a lock, queue or thread that nothing will release",
                  finding.kind == Verdict::timeout ? " in time" : "");
  return finding;
}

}  // namespace

std::optional<Finding> diagnose(const Trace& trace) {
  const Pairings pairings{trace};
  auto finding = find_name_collision(trace);
  if (!finding) finding = find_mismatch(pairings);
  if (!finding) finding = find_crash(pairings);
  if (!finding) finding = find_lone_wait(trace, Op::outside_wait);
  if (!finding) finding = find_wait(pairings);
  if (!finding) finding = find_lone_wait(trace, Op::store_wait);
  if (!finding) return std::nullopt;

  finding->world_size = static_cast<int>(trace.ranks.size());
  finding->stuck = where_ranks_are(trace);
  return finding;
}

std::vector<RankCall> where_ranks_are(const Trace& trace) {
  return places_of(trace, [](int /*rank*/, const RankRecord& /*record*/) { return true; });
}

bool waits_in_cycle(const Finding& finding) {
  if (finding.waits.empty() || finding.cause.empty() || finding.cause.back().call.op > Op::recv) return false;
  return std::ranges::any_of(finding.waits.back().awaited.to_vector(), [&](int rank) {
    return std::ranges::any_of(finding.waits,
                               [&](const Wait& wait) { return wait.waiting.ranks.contains(rank); });
  });
}

}  // namespace hangfuzz
