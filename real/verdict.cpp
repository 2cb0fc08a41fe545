#include "hangfuzz/real/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "hangfuzz/trace/diagnosis.hpp"
#include "hangfuzz/trace/divergence.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/pairings.hpp"
#include "hangfuzz/trace/splits.hpp"

namespace hangfuzz::real {
namespace {

using Reports = std::vector<RankReport>;

// The first rank with the trouble, and all that have it in the same words.
struct Troubled {
  RankSet ranks{};
  std::string message{};
};

std::optional<Troubled> find_trouble(const Reports& reports, Trouble trouble) {
  const auto first = std::ranges::find(reports, trouble, &RankReport::trouble);
  if (first == reports.end()) return std::nullopt;
  Troubled troubled{.message = first->message};
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    if (reports[rank].trouble == trouble && reports[rank].message == first->message)
      troubled.ranks.insert(rank);
  }
  return troubled;
}

// NCCL lets a sender finish while its data lies in a buffer. Such a call has reached nobody. A record that
// has wrapped cannot show that its rank never made the other call, so it is given the benefit of the doubt.
void reopen_undelivered(Trace& trace, const Pairings& pairings) {
  const auto is_whole = [&](int rank) {
    if (rank < 0 || rank >= std::ssize(trace.ranks)) return false;
    const RankRecord& record = trace.ranks[rank];
    return record.state != HostState::unknown && record.state != HostState::crashed &&
           (record.events.empty() || record.events.back().index + 1 == record.events.size());
  };
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    for (Event& event : trace.ranks[rank].events) {
      const GroupRecord& group = trace.groups[event.call.group];
      if (group.backend != Backend::nccl || event.progress != Progress::completed) continue;
      const std::size_t present = pairings.companions({rank, &event}).size();
      const bool undelivered =
          is_point_to_point(event.call.op)
              ? present < 2 && is_whole(event.call.peer)
              : present < group.members.size() && std::ranges::all_of(group.members, is_whole);
      if (undelivered) event.progress = Progress::pending;
    }
  }
}

// Makes it show in the calls' counts if the splits of an uneven all_to_all do not fit each other.
void compare_splits(Trace& trace, const std::vector<Caller>& callers, const Reports& reports) {
  const std::vector<int>& members = trace.groups[callers.front().event->call.group].members;
  const auto is_uneven = [](const Caller& caller) { return caller.event->call.count == any_count; };
  if (callers.size() != members.size() || std::ranges::none_of(callers, is_uneven)) return;
  std::vector<Call*> calls;
  std::vector<std::vector<std::int64_t>> splits;
  for (const int rank : members) {
    const auto caller = std::ranges::lower_bound(callers, rank, {}, &Caller::rank);
    if (caller == callers.end() || caller->rank != rank || caller->event->call.op != Op::all_to_all) return;
    std::vector<Event>& events = trace.ranks[rank].events;
    calls.push_back(&events[caller->event - events.data()].call);
    const auto kept = reports[rank].splits.find(caller->event->index);
    if (kept != reports[rank].splits.end()) splits.push_back(kept->second);
    if (!is_uneven(*caller)) splits.emplace_back(2 * members.size(), calls.back()->count);
    if (splits.size() != calls.size() || splits.back().size() != 2 * members.size()) return;
  }
  splits_agree(
      members.size(), [&](std::size_t from, std::size_t to) { return splits[from][to]; },
      [&](std::size_t to, std::size_t from) { return splits[to][members.size() + from]; },
      [&](std::size_t member) -> Call& { return *calls[member]; });
}

std::optional<Finding> compare_replicas(const Reports& reports) {
  std::map<std::tuple<std::string, int, std::string>, std::vector<ReplicaDigest>> replicas;
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    for (const detail::Replica& replica : reports[rank].replicas) {
      const GroupRecord& group = reports[rank].groups[replica.group];
      replicas[{group.name, group.members.front(), replica.name}].push_back(
          {rank, replica.digest, replica.site});
    }
  }
  for (const auto& [key, digests] : replicas) {
    if (auto finding = find_divergence(std::get<2>(key), digests)) return finding;
  }
  return std::nullopt;
}

// A library's error is the cause only if nothing else explains it, such as a peer that died.
std::optional<Finding> blame_library(Reports reports, Trace& trace) {
  for (RankReport& report : reports) {
    if (report.trouble == Trouble::transport) mark_crashed(report, report.message);
  }
  trace = merge(reports);
  return diagnose(trace);
}

Finding unexplained(const Troubled& overdue) {
  return {.kind = Verdict::timeout,
          .summary = fmt::format("{} waited past the timeout in {}, though the ranks agree on their calls",
                                 phrase(overdue.ranks), overdue.message),
          .notes = {"the records show no cause: look at the network, the GPUs, and the length of --timeout"}};
}

std::optional<Finding> explain(const Reports& reports, Trace& trace) {
  auto finding = diagnose(trace);
  const bool is_certain = finding && (finding->kind == Verdict::mismatch || finding->kind == Verdict::crash);
  if (!is_certain && find_trouble(reports, Trouble::transport)) return blame_library(reports, trace);
  if (finding) return finding;
  if (const auto overdue = find_trouble(reports, Trouble::overdue)) return unexplained(*overdue);
  return compare_replicas(reports);
}

std::vector<AppliedChoice> applied_choices(const Reports& reports) {
  std::vector<AppliedChoice> choices;
  for (const RankReport& report : reports) {
    for (const AppliedChoice& applied : report.applied) {
      if (std::ranges::count(choices, applied.choice, &AppliedChoice::choice) == 0)
        choices.push_back(applied);
    }
  }
  return choices;
}

// What really happened to the ranks, where the finding is about what led to it.
void note_failures(Finding& finding, const Reports& reports) {
  RankSet crashed;
  for (int rank = 0; rank < std::ssize(reports); ++rank) {
    if (reports[rank].record.state == HostState::crashed) crashed.insert(rank);
  }
  if (finding.kind == Verdict::crash) return;
  if (!crashed.empty()) {
    finding.notes.push_back(
        fmt::format("{} then crashed: {}", phrase(crashed), reports[crashed.first()].record.error));
  }
  if (const auto failed = find_trouble(reports, Trouble::transport)) {
    finding.notes.push_back(fmt::format("{} then got an error: {}", phrase(failed->ranks), failed->message));
  }
}

}  // namespace

Trace merge(const Reports& reports) {
  Trace trace;
  std::map<std::pair<std::string, std::vector<int>>, int> numbers;
  for (const RankReport& report : reports) {
    std::vector<int> renumbered;
    for (const GroupRecord& group : report.groups) {
      const auto [known, is_new] = numbers.try_emplace({group.name, group.members}, trace.groups.size());
      if (is_new) trace.groups.push_back(group);
      trace.groups[known->second].rendezvous |= group.rendezvous;
      renumbered.push_back(known->second);
    }
    RankRecord& record = trace.ranks.emplace_back(report.record);
    if (record.place.group != no_group) record.place.group = renumbered[record.place.group];
    for (Event& event : record.events) event.call.group = renumbered[event.call.group];
  }
  const Pairings pairings{trace};
  reopen_undelivered(trace, pairings);
  for (const auto& [key, callers] : pairings.calls()) compare_splits(trace, callers, reports);
  return trace;
}

bool shows_disagreement(const Reports& reports) {
  const auto finding = diagnose(merge(reports));
  const auto has_left = [](const RankCall& side) { return side.call.op == Op::exit; };
  return finding && (finding->kind == Verdict::mismatch || std::ranges::any_of(finding->cause, has_left));
}

Result judge(const Reports& reports, const Job& job) {
  if (const auto refused = find_trouble(reports, Trouble::bad_input)) throw BadInput{refused->message};
  Result result{.command = "real", .job = job, .runs = 1};
  for (const RankReport& report : reports) {
    result.calls += report.calls;
    result.trace_hash = mix(result.trace_hash, report.pattern);
  }

  auto trace = std::make_shared<Trace>(merge(reports));
  std::optional<Finding> finding;
  if (const auto unable = find_trouble(reports, Trouble::unsupported)) {
    finding = {.kind = Verdict::inconclusive, .summary = unable->message};
  } else {
    finding = explain(reports, *trace);
  }
  const auto finished = [](const RankRecord& record) { return record.state == HostState::finished; };
  if (!finding && !std::ranges::all_of(trace->ranks, finished)) {
    finding = {.kind = Verdict::inconclusive,
               .summary = "the job was stopped, but its records show no cause"};
  }
  if (!finding) return result;

  finding->backend = job.backend;
  finding->world_size = static_cast<int>(reports.size());
  finding->first_run = 1;
  finding->choices = applied_choices(reports);
  finding->trace = std::move(trace);
  note_failures(*finding, reports);
  result.add(*std::move(finding));
  return result;
}

}  // namespace hangfuzz::real
