#include "hangfuzz/dumps/assemble.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "hangfuzz/dumps/channels.hpp"
#include "hangfuzz/dumps/series.hpp"
#include "hangfuzz/trace/limits.hpp"

namespace hangfuzz::dumps {
namespace {

constexpr std::size_t max_memberships = std::size_t{1} << 26U;

// "[0, 1, 2]".
std::vector<int> parse_members(std::string_view text, const Dump& dump) {
  constexpr std::string_view separators = "[], ";
  std::vector<int> members;
  for (auto at = text.find_first_not_of(separators); at < text.size();
       at = text.find_first_not_of(separators, at)) {
    int rank = 0;
    const auto [end, error] = std::from_chars(text.data() + at, text.data() + text.size(), rank);
    if (error != std::errc{} || rank < 0 || rank >= limits::ranks) {
      throw BadInput{
          fmt::format("cannot read '{}' as a dump: the 'ranks' in its 'pg_config' are not a list of "
                      "ranks under the limit of {}",
                      dump.path, limits::ranks)};
    }
    members.push_back(rank);
    at = static_cast<std::size_t>(end - text.data());
  }
  return members;
}

std::string name_of(const DumpGroup& group) {
  if (group.is_world()) return "world";
  const bool described = !group.description.empty() && group.description != "undefined";
  return described ? fmt::format("{} ({})", group.name, group.description) : group.name;
}

class Assembler {
 public:
  explicit Assembler(std::vector<Dump> dumps) : dumps_(std::move(dumps)) {}

  Assembly run() && {
    size_world();
    std::vector<std::vector<int>> ids(dumps_.size());
    // Groups whose members are recorded come first, so that a dump which lacks them can join one.
    for (const bool recorded : {true, false}) {
      for (std::size_t at = 0; at < dumps_.size(); ++at) add_groups(dumps_[at], ids[at], recorded);
    }
    for (std::size_t at = 0; at < dumps_.size(); ++at) add_events(dumps_[at], ids[at]);
    number_series(assembly_);
    for (int rank = 0; rank < std::ssize(trace().ranks); ++rank) {
      if (assembly_.cut_short.contains(rank)) {
        trace().ranks[rank].state = HostState::unknown;
      } else if (trace().ranks[rank].state == HostState::unknown) {
        assembly_.missing.insert(rank);
      }
      set_progress(trace().ranks[rank].events, assembly_.extras[rank]);
    }
    number_channels(trace(), assembly_.wrapped);
    find_lacking_recorders(ids);
    place_hosts(trace());
    return std::move(assembly_);
  }

 private:
  Trace& trace() { return assembly_.trace; }

  const std::vector<int>& members_in(const char* text, const Dump& dump) {
    const auto [found, is_new] = lists_.try_emplace(text);
    if (is_new) {
      found->second = parse_members(text, dump);
      for (const int rank : found->second) world_size_ = std::max(world_size_, rank + 1);
    }
    return found->second;
  }

  void size_world() {
    for (const Dump& dump : dumps_) {
      world_size_ = std::max(world_size_, dump.rank + 1);
      members_in(dump.world, dump);
      for (const DumpGroup& group : dump.groups) {
        members_in(group.members, dump);
        if (group.first_time > 0) start_ = std::min(start_, group.first_time);
      }
    }
    assembly_.world_guessed = std::ranges::none_of(
        dumps_, [&](const Dump& dump) { return std::ssize(members_in(dump.world, dump)) == world_size_; });
    trace().ranks.resize(world_size_);
    assembly_.extras.resize(world_size_);
  }

  int new_group(const DumpGroup& group, std::vector<int> members) {
    memberships_ += members.size();
    if (memberships_ > max_memberships) {
      throw BadInput{
          fmt::format("the dumps' groups have more members than the limit of {}", max_memberships)};
    }
    trace().groups.push_back(
        {.name = name_of(group), .members = std::move(members), .backend = group.backend});
    return static_cast<int>(trace().groups.size()) - 1;
  }

  // Groups that a split made share a name, so the members are part of a group's identity.
  int recorded_group(const DumpGroup& group, const Dump& dump) {
    auto& alike = recorded_[{group.name, group.backend}];
    const auto [found, is_new] = alike.try_emplace(group.members);
    if (is_new) found->second = new_group(group, members_in(group.members, dump));
    return found->second;
  }

  int unrecorded_group(const DumpGroup& group, int rank) {
    for (const auto& [text, id] : recorded_[{group.name, group.backend}]) {
      const auto& members = trace().groups[id].members;
      if (group.is_world() || std::ranges::find(members, rank) != members.end()) return id;
    }
    const auto [found, is_new] = guessed_.try_emplace({group.name, group.backend});
    if (is_new) {
      std::vector<int> members(group.is_world() ? world_size_ : 0);
      std::iota(members.begin(), members.end(), 0);
      found->second = new_group(group, std::move(members));
    }
    auto& members = trace().groups[found->second].members;
    if (members.empty() || members.back() < rank) {
      members.push_back(rank);
      assembly_.members_guessed = true;
    }
    return found->second;
  }

  void add_groups(const Dump& dump, std::vector<int>& ids, bool recorded) {
    ids.resize(dump.groups.size());
    for (std::size_t at = 0; at < dump.groups.size(); ++at) {
      const DumpGroup& group = dump.groups[at];
      // A list that lacks the rank itself is in the group's own numbering, and tells nothing.
      const auto& listed = members_in(group.members, dump);
      if ((std::ranges::find(listed, dump.rank) != listed.end()) != recorded) continue;
      ids[at] = recorded ? recorded_group(group, dump) : unrecorded_group(group, dump.rank);
    }
  }

  void add_events(Dump& dump, const std::vector<int>& ids) {
    for (Event& event : dump.events) {
      Call& call = event.call;
      call.group = ids[call.group];
      const auto& members = trace().groups[call.group].members;
      call.peer = call.peer >= 0 && call.peer < std::ssize(members) ? members[call.peer] : no_rank;
      event.time = std::max(event.time - start_, 0.0);
    }
    assembly_.unknown_op_pending = assembly_.unknown_op_pending || dump.unknown_op_pending;
    assembly_.has_unknown_dtypes = assembly_.has_unknown_dtypes || !dump.unknown_dtypes.empty();
    if (dump.wrapped) assembly_.wrapped.insert(dump.rank);
    if (dump.cut_short) assembly_.cut_short.insert(dump.rank);
    RankRecord& record = trace().ranks[dump.rank];
    record.state = HostState::running;
    auto& extras = assembly_.extras[dump.rank];
    if (record.events.empty()) {
      record.events = std::move(dump.events);
      extras = std::move(dump.extras);
    } else {
      interleave(record.events, extras, dump);
    }
    for (std::size_t at = 0; at < record.events.size(); ++at) record.events[at].index = at;
  }

  static void interleave(std::vector<Event>& events, std::vector<Extra>& extras, const Dump& second) {
    const auto first_events = std::exchange(events, {});
    const auto first_extras = std::exchange(extras, {});
    std::size_t one = 0;
    std::size_t two = 0;
    while (one < first_events.size() || two < second.events.size()) {
      const bool first = two == second.events.size() ||
                         (one < first_events.size() && first_events[one].time <= second.events[two].time);
      events.push_back(first ? first_events[one] : second.events[two]);
      extras.push_back(first ? first_extras[one++] : second.extras[two++]);
      // Each dump has counted its own batches.
      if (!first && extras.back().batch != 0)
        extras.back().batch += static_cast<std::uint32_t>(first_events.size());
    }
  }

  // A rank dumps only the ring of the group that failed, so its calls on another back end may be unknown.
  void find_lacking_recorders(const std::vector<std::vector<int>>& ids) {
    std::set<std::pair<int, std::string_view>> dumped;
    std::map<int, std::string_view> recorders;
    for (std::size_t at = 0; at < dumps_.size(); ++at) {
      dumped.emplace(dumps_[at].rank, dumps_[at].recorder);
      for (const int group : ids[at]) recorders[group] = dumps_[at].recorder;
    }
    std::set<int> waiting;
    for (const RankRecord& record : trace().ranks) {
      for (const Event& event : record.events) {
        if (event.progress != Progress::completed) waiting.insert(event.call.group);
      }
    }
    for (const int group : waiting) {
      for (const int rank : trace().groups[group].members) {
        const bool has_it = dumped.contains({rank, recorders[group]}) || dumped.contains({rank, ""});
        if (!has_it && !assembly_.missing.contains(rank)) assembly_.lacks_recorder.insert(rank);
      }
    }
  }

  void set_progress(std::vector<Event>& events, const std::vector<Extra>& extras) {
    std::set<int> reports_completion;
    for (const Event& event : events) {
      if (extras[event.index].seen == Seen::completed) reports_completion.insert(event.call.group);
    }
    std::set<int> finished_later;
    for (auto event = events.rbegin(); event != events.rend(); ++event) {
      const int group = event->call.group;
      const Seen seen = extras[event->index].seen;
      const bool collective = is_collective(event->call.op);
      if (event->call.op == Op::split && event != events.rbegin()) {
        event->progress = Progress::completed;  // It held the host, whatever became of the calls before it.
        continue;
      }
      const bool overtaken = collective && finished_later.contains(group);
      // Where completion is reported, a last call that was retired without it has failed or timed out.
      const bool retired_well =
          seen == Seen::retired && (overtaken || !collective || !reports_completion.contains(group));
      const bool in_order = trace().groups[group].backend == Backend::nccl;
      if (seen != Seen::completed && !retired_well && !(overtaken && in_order)) continue;
      event->progress = Progress::completed;
      if (collective) finished_later.insert(group);
    }
    // NCCL runs a group's collectives in order.
    std::map<int, std::uint64_t> fronts;
    for (Event& event : events) {
      const Call& call = event.call;
      if (event.progress == Progress::completed || !is_collective(call.op)) continue;
      const auto [front, is_first] = fronts.try_emplace(call.group, event.index);
      if (!is_first && trace().groups[call.group].backend == Backend::nccl) event.behind = front->second;
    }
  }

  using Name = std::pair<std::string_view, Backend>;

  std::vector<Dump> dumps_;
  Assembly assembly_;
  int world_size_ = 0;
  double start_ = std::numeric_limits<double>::max();
  std::size_t memberships_ = 0;
  std::map<const char*, std::vector<int>> lists_;
  std::map<Name, std::map<const char*, int>> recorded_;
  std::map<Name, int> guessed_;
};

}  // namespace

Assembly assemble(std::vector<Dump> dumps) { return Assembler{std::move(dumps)}.run(); }

void place_hosts(Trace& trace) {
  for (RankRecord& record : trace.ranks) {
    const auto oldest = std::ranges::find(record.events, Progress::pending, &Event::progress);
    const bool waits = record.state != HostState::unknown && oldest != record.events.end();
    record.place = waits ? oldest->call : Call{};
    if (record.state != HostState::unknown) record.state = waits ? HostState::blocked : HostState::running;
  }
}

}  // namespace hangfuzz::dumps
