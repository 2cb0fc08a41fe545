#include "hangfuzz/reports/postmortem.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/dumps/judge.hpp"
#include "hangfuzz/dumps/stall.hpp"
#include "hangfuzz/reports/advice.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/diagnosis.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::reports {
namespace {

using namespace dumps;

std::string first_few(std::vector<std::string> items) {
  constexpr std::size_t shown = 3;
  if (items.size() > shown) {
    items.resize(shown);
    items.emplace_back("...");
  }
  return join(items, ", ");
}

void count_calls(Result& result, const Trace& trace) {
  for (const RankRecord& record : trace.ranks) {
    result.calls += record.events.size();
    for (const Event& event : record.events) {
      result.trace_hash = mix(mix(result.trace_hash, static_cast<std::uint64_t>(event.call.op)),
                              static_cast<std::uint64_t>(event.call.count));
    }
  }
  if (!trace.groups.empty()) result.job.backend = trace.groups.front().backend;
}

// The last thing that an absent rank did is the best clue to where it is.
void note_last_call(Finding& finding, const Trace& trace) {
  if (finding.cause.empty() || finding.cause.back().call.op != Op::absent) return;
  const int rank = finding.cause.back().ranks.first();
  const RankRecord& record = trace.ranks[rank];
  if (record.state == HostState::unknown || record.events.empty()) return;
  const Call& call = record.events.back().call;
  const RankCall last{.call = call, .group = trace.groups[call.group].name};
  finding.notes.push_back(fmt::format("rank {}'s last call was {}{}{}", rank, describe(last),
                                      call.sequence == 0 ? "" : fmt::format(" (#{})", call.sequence),
                                      call.site.known() ? " at " + to_string(call.site) : ""));
}

void conclude(Result& result, std::optional<Finding> finding, Trace trace, std::string_view doubt) {
  count_calls(result, trace);
  const auto shared = std::make_shared<const Trace>(std::move(trace));
  if (finding) {
    finding->first_run = 1;
    finding->trace = shared;
    note_last_call(*finding, *shared);
    suggest_fix(*finding);
    result.job.backend = finding->backend;
    result.findings.push_back(std::move(*finding));
    return;
  }
  result.trace = shared;
  if (doubt.empty()) {
    result.notes.emplace_back(
        "the recorded calls agree and none is waiting. If the job hangs, it is somewhere that "
        "is not recorded: in its own code, creating a group or communicator, or in a Gloo send "
        "or recv up to PyTorch 2.14");
  } else {
    result.inconclusive.push_back({.kind = Verdict::inconclusive,
                                   .backend = result.job.backend,
                                   .world_size = static_cast<int>(shared->ranks.size()),
                                   .summary = fmt::format("the recorded calls agree, but {}", doubt)});
  }
}

void diagnose_record(Result& result, Trace trace) {
  auto finding = diagnose(trace);
  if (!finding) finding = find_stall(trace);
  const bool gaps =
      std::ranges::find(trace.ranks, HostState::unknown, &RankRecord::state) != trace.ranks.end();
  conclude(result, std::move(finding), std::move(trace), gaps ? "some ranks left no record" : "");
}

// What the dumps themselves leave out.
std::vector<std::string> limits_of(const std::vector<Dump>& all) {
  std::vector<std::string> notes;
  std::set<std::string> unknown_ops;
  for (const Dump& dump : all) unknown_ops.insert(dump.unknown_ops.begin(), dump.unknown_ops.end());
  if (!unknown_ops.empty()) {
    notes.push_back(
        "entries of operations that hangfuzz does not know were left out, so a rank may seem absent "
        "while it is in one: " +
        first_few({unknown_ops.begin(), unknown_ops.end()}));
  }
  std::set<std::string> unknown_dtypes;
  for (const Dump& dump : all) unknown_dtypes.insert(dump.unknown_dtypes.begin(), dump.unknown_dtypes.end());
  if (!unknown_dtypes.empty()) {
    notes.push_back("dtypes that hangfuzz has no name for are shown as u8: " +
                    first_few({unknown_dtypes.begin(), unknown_dtypes.end()}));
  }
  if (std::ranges::none_of(all, &Dump::has_stacks)) {
    notes.emplace_back(
        "these dumps hold no stack frames, so lines cannot be named; the pickle form has them");
  }
  return notes;
}

void note_gaps(std::vector<std::string>& notes, const Assembly& assembly, const Judgement& judgement) {
  const auto note = [&](const RankSet& ranks, std::string_view before, std::string_view after) {
    if (!ranks.empty()) notes.push_back(fmt::format("{} {}{}", before, phrase(ranks), after));
  };
  note(assembly.missing, "there is no dump from",
       ", so nothing is known of the calls there; a rank that dies or freezes often leaves none");
  note(assembly.cut_short, "the dump is cut short for", ", so the latest calls there are unknown");
  note(judgement.stale, "the dump is older than the others for", ", so the latest calls there are unknown");
  note(assembly.wrapped, "the ring buffer has wrapped on",
       ", so an earlier disagreement cannot be ruled out; TORCH_FR_BUFFER_SIZE sets its length");
  note(assembly.lacks_recorder, "a call waits on a back end of which there is no dump from",
       ", so it may only seem absent there; each back end has a recorder of its own");
  note(judgement.marked_late, "the last calls of",
       " are not marked as finished, but the other ranks' entries show their end; this recorder marks calls "
       "late");
  if (!assembly.raised.empty()) {
    std::vector<std::string> calls;
    for (const auto& [rank, call] : first(assembly.raised, 4)) {
      calls.push_back(fmt::format("rank {}'s {} #{}{}", rank, name_of(call.op), call.sequence,
                                  call.site.known() ? " at " + to_string(call.site) : ""));
    }
    notes.push_back("calls that never finished, though later ones did, are taken to have raised an error: " +
                    first_few(std::move(calls)));
  }
  if (!assembly.order_guessed.empty()) {
    notes.emplace_back(
        "the ranks number their collectives differently and the first are lost, so finished ones were not "
        "compared, and each rank's first unfinished one is supposed to pair with the others'");
  }
  if (assembly.world_guessed) {
    notes.emplace_back("the dumps do not state the number of ranks; it is taken from the files' names");
  }
  if (assembly.members_guessed) {
    notes.emplace_back(
        "the dumps do not list each subgroup's members; they are taken to be the ranks that made calls on "
        "it");
  }
}

void diagnose_dumps(Result& result, std::vector<Dump> all, Clocks clocks) {
  keep_one_job(all, clocks);
  result.notes = limits_of(all);
  const bool no_entries = std::ranges::all_of(all, [](const Dump& dump) { return dump.events.empty(); });
  Assembly assembly = assemble(std::move(all));
  Judgement judgement = judge(assembly);
  note_gaps(result.notes, assembly, judgement);
  auto& finding = judgement.finding;
  // The user has seen it hang, and a dump cannot show a timeout passing.
  if (finding && finding->kind == Verdict::timeout) finding->kind = Verdict::hang;

  std::string_view doubt;
  const auto is_waiting = [](const RankRecord& record) { return record.state == HostState::blocked; };
  if (!assembly.raised.empty()) doubt = "only if some that never finished have raised an error";
  if (!assembly.order_guessed.empty()) doubt = "not all of them could be paired";
  if (assembly.unknown_op_pending || std::ranges::any_of(assembly.trace.ranks, is_waiting))
    doubt = "some are unfinished, and the dumps do not show what they wait for";
  if (!assembly.missing.empty() || !assembly.cut_short.empty() || !judgement.stale.empty())
    doubt = "not every rank's latest calls are known";
  if (no_entries) doubt = "there are none: the recorder was off, or another back end's was dumped";
  conclude(result, std::move(finding), std::move(assembly.trace), doubt);
}

}  // namespace

Result diagnose_inputs(Inputs inputs, Clocks clocks) {
  Result result{.command = "diagnose", .runs = 1};
  if (inputs.records.empty()) {
    diagnose_dumps(result, std::move(inputs.dumps), clocks);
  } else if (inputs.records.size() + inputs.dumps.size() == 1) {
    diagnose_record(result, std::move(inputs.records.front().trace));
  } else {
    throw BadInput{fmt::format(
        "'{}' and '{}' are from different jobs: a hangfuzz record holds a whole job, so name it alone",
        inputs.records.front().path,
        inputs.dumps.empty() ? inputs.records.back().path : inputs.dumps.front().path)};
  }
  if (!inputs.skipped.empty()) {
    result.notes.push_back(fmt::format("skipped {}: {}", counted(inputs.skipped.size(), "other file"),
                                       first_few(inputs.skipped)));
  }
  return result;
}

Result diagnose_files(std::span<const std::filesystem::path> paths, Clocks clocks) {
  const std::string target = first_few({paths.begin(), paths.end()});
  Inputs inputs = read_inputs(paths);
  if (inputs.dumps.empty() && inputs.records.empty()) {
    throw BadInput{fmt::format("there is no Flight Recorder dump or hangfuzz record in '{}'{}", target,
                               inputs.skipped.empty() ? "" : "; it holds " + first_few(inputs.skipped))};
  }
  Result result = diagnose_inputs(std::move(inputs), clocks);
  result.job.target = target;
  return result;
}

}  // namespace hangfuzz::reports
