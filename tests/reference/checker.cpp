#include "reference/checker.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace hangfuzz::reference {
namespace {

using Kind = Action::Kind;
using Calls = std::vector<int>;
// A group, and for NCCL's unbatched transfers the two ranks, the lower first.
using Communicator = std::tuple<int, int, int>;
// The calls that pair with each other: a communicator, a sender and a receiver if any, and a place in order.
using Round = std::tuple<Communicator, int, int, int>;
using Connections = std::vector<std::pair<Round, int>>;  // Each with the rank that must come.

struct Circumstances {
  std::set<std::pair<std::string, int>> fired{};  // Variation points, each with its rank or with nobody.
  bool buffered = true;         // NCCL lets a sender finish alone. It is taken that every message fits.
  bool concurrent = true;       // NCCL runs the collectives of two communicators at once.
  bool new_algorithms = false;  // NCCL connects again for each new kind and size of collective.
};

const Message split_message{.op = Op::split};

struct Issued {
  int rank;
  const Message* message;
  Round round;
  Calls after;             // It cannot start until these are done.
  Connections connects{};  // Nor until these calls, which connect the ranks, have been made.
  bool done = false;
};

struct Host {
  std::size_t next = 0;
  Calls blocked_on{};
  Calls current_stream{};  // What a new call on the GPU comes after.
  Calls all{};
  Calls last_collective{};
  std::map<std::tuple<Communicator, int, int>, Calls> last_in_line{};
  std::map<std::tuple<Communicator, int, int>, int> made{};
  std::map<int, Calls> handles{};
  std::set<int> variables{};
  Connections connecting{};
  std::set<std::tuple<Communicator, int, int>> directions{};  // Each with its sender and its receiver.
  std::map<Communicator, std::set<std::pair<Op, int>>> algorithms{};
};

bool is_transfer(const Message& message) { return message.op == Op::send || message.op == Op::recv; }

class World {
 public:
  World(const Script& script, const Circumstances& circumstances)
      : script_(&script), circumstances_(&circumstances), hosts_(script.ranks.size()) {}

  // Only the order of store accesses can change an outcome: all else merely lets more happen.
  bool can_fail() {  // NOLINT(misc-no-recursion)
    while (run_hosts() || finish_calls()) {
    }
    if (std::ranges::any_of(rounds_, [&](const auto& round) { return !agree(round.second); })) return true;

    bool raced = false;
    for (int rank = 0; rank < std::ssize(hosts_); ++rank) {
      const Action* action = ready_action(rank);
      if (action == nullptr || !races(*action)) continue;
      raced = true;
      World branch = *this;
      branch.perform(rank, *action);
      ++branch.hosts_[rank].next;
      if (branch.can_fail()) return true;
    }
    return !raced && !all_finished();
  }

 private:
  static bool races(const Action& action) {
    return action.kind == Kind::look || action.kind == Kind::publish;
  }
  [[nodiscard]] bool nccl() const { return script_->backend == Backend::nccl; }
  [[nodiscard]] const std::vector<int>& members(int group) const { return script_->groups.at(group); }
  [[nodiscard]] bool done(const Calls& calls) const {
    return std::ranges::all_of(calls, [&](int call) { return issued_[call].done; });
  }

  [[nodiscard]] bool made(const Connections& connections) const {
    return std::ranges::all_of(connections, [&](const auto& needed) {
      return std::ranges::any_of(rounds_.at(needed.first),
                                 [&](int call) { return issued_[call].rank == needed.second; });
    });
  }
  [[nodiscard]] bool started(const Issued& call) const { return done(call.after) && made(call.connects); }

  [[nodiscard]] bool all_finished() const {
    for (std::size_t rank = 0; rank < hosts_.size(); ++rank) {
      if (hosts_[rank].next < script_->ranks[rank].size() || !done(hosts_[rank].all)) return false;
    }
    return std::ranges::all_of(rounds_, [&](const auto& round) {
      return round.second.size() == parties(issued_[round.second.front()]).size();
    });
  }

  const Action* ready_action(int rank) {
    Host& host = hosts_[rank];
    if (!done(host.blocked_on) || !made(host.connecting)) return nullptr;
    for (; host.next < script_->ranks[rank].size(); ++host.next) {
      const Action& action = script_->ranks[rank][host.next];
      if (action.guard.holds(host.variables)) return &action;
    }
    return nullptr;
  }

  bool run_hosts() {
    const std::size_t arrivals = arrived_.size();
    bool moved = false;
    for (int rank = 0; rank < std::ssize(hosts_); ++rank) {
      for (const Action* action = ready_action(rank);
           action != nullptr && !races(*action) && perform(rank, *action); action = ready_action(rank)) {
        ++hosts_[rank].next;
        moved = true;
      }
    }
    return moved || arrived_.size() != arrivals;
  }

  // Returns false if the host must try again later.
  bool perform(int rank, const Action& action) {
    Host& host = hosts_[rank];
    switch (action.kind) {
      case Kind::call:
      case Kind::batch:
      case Kind::split:
        return issue(rank, action);
      case Kind::wait:
        join_with(nccl() ? host.current_stream : host.blocked_on, host.handles[action.slot]);
        return true;
      case Kind::finish:
        host.blocked_on = host.handles[action.slot];
        return true;
      case Kind::read:
        host.blocked_on = host.current_stream;
        return true;
      case Kind::synchronize:
        if (nccl()) host.blocked_on = host.all;
        return true;
      case Kind::join:
        return nccl() || meet({action.group, nobody, nobody}, rank, members(action.group));
      case Kind::ask_local:
      case Kind::ask_shared:
        if (circumstances_->fired.contains({action.key, action.kind == Kind::ask_local ? rank : nobody})) {
          host.variables.insert(action.slot);
        }
        return true;
      case Kind::look:
        if (store_.contains(action.key)) host.variables.insert(action.slot);
        return true;
      case Kind::publish:
        store_.insert(action.key);
        return true;
      case Kind::await:
        return store_.contains(action.key);
    }
    return true;
  }

  void join_with(Calls& calls, const Calls& more) const {
    std::erase_if(calls, [&](int call) { return issued_[call].done; });
    calls.insert(calls.end(), more.begin(), more.end());
  }

  // Creating a communicator holds the host until all its members are there.
  bool meet(const Communicator& communicator, int rank, const std::vector<int>& everyone) {
    arrived_.emplace(communicator, rank);
    return std::ranges::all_of(everyone, [&](int other) { return arrived_.contains({communicator, other}); });
  }

  bool issue(int rank, const Action& action) {
    const Message& first = action.kind == Kind::split ? split_message : action.messages.front();
    Communicator communicator{action.group, nobody, nobody};
    std::vector<int> creators = members(action.group);
    if (nccl() && action.kind == Kind::call && is_transfer(first)) {
      creators = {std::min(rank, first.peer), std::max(rank, first.peer)};
      communicator = {action.group, creators[0], creators[1]};
    }
    if (nccl() && !meet(communicator, rank, creators)) return false;

    Host& host = hosts_[rank];
    const auto line = std::tuple{communicator, nobody, nobody};
    Calls after = nccl() ? host.current_stream : Calls{};
    if (nccl() || !is_transfer(first)) join_with(after, host.last_in_line[line]);
    if (nccl() && !circumstances_->concurrent && !is_transfer(first)) join_with(after, host.last_collective);

    Calls made;
    if (action.kind == Kind::split) made.push_back(add(rank, first, communicator, after));
    for (const Message& message : action.messages) made.push_back(add(rank, message, communicator, after));
    host.connecting.clear();
    if (nccl() && action.kind != Kind::split) {
      for (const int call : made) connect(issued_[call]);
    }
    for (const int call : made) issued_[call].connects = host.connecting;
    if (nccl() || !is_transfer(first)) host.last_in_line[line] = made;
    if (!is_transfer(first)) host.last_collective = made;

    if (action.kind == Kind::split) {
      host.blocked_on = made;
      arrived_.emplace(Communicator{action.slot, nobody, nobody}, rank);
    } else if (action.async || action.kind == Kind::batch) {
      host.handles[action.slot] = made;
    } else {
      join_with(nccl() && first.op != Op::barrier ? host.current_stream : host.blocked_on, made);
    }
    return true;
  }

  // The first use of an algorithm, and of each direction between two ranks, holds the host for its peers.
  void connect(const Issued& call) {
    Host& host = hosts_[call.rank];
    const Message& message = *call.message;
    const Communicator& communicator = std::get<0>(call.round);
    const Op op = message.op;
    const bool direct = is_transfer(message) || op == Op::gather || op == Op::scatter || op == Op::all_to_all;
    bool is_new = false;
    if (!direct) {
      auto& used = host.algorithms[communicator];
      const bool is_first = used.empty();
      is_new = used.insert(algorithm_of(message)).second && (is_first || circumstances_->new_algorithms);
    }
    for (const int other : parties(call)) {
      if (other == call.rank) continue;
      const auto goes = [&](int from, int to) {
        if (op == Op::all_to_all) return true;
        if (is_transfer(message)) return (from == call.rank) == (op == Op::send);
        return message.peer == (op == Op::gather ? to : from);
      };
      bool needed = is_new;
      for (const auto& [from, to] : {std::pair{call.rank, other}, std::pair{other, call.rank}}) {
        if (direct && goes(from, to) && host.directions.emplace(communicator, from, to).second) needed = true;
      }
      if (needed) host.connecting.emplace_back(call.round, other);
    }
  }

  static std::pair<Op, int> algorithm_of(const Message& message) {
    if (message.op == Op::broadcast || message.op == Op::reduce) return {Op::broadcast, 0};
    const std::int64_t kib =
        (message.count * static_cast<std::int64_t>(size_of(message.dtype)) + 1023) / 1024;
    const std::array limits{64, 4096};
    return {message.op == Op::barrier ? Op::all_reduce : message.op,
            std::ranges::count_if(limits, [&](int limit) { return kib > limit; })};
  }

  int add(int rank, const Message& message, const Communicator& communicator, Calls after) {
    Host& host = hosts_[rank];
    const int id = static_cast<int>(issued_.size());
    int sender = nobody;
    int receiver = nobody;
    if (is_transfer(message)) {
      sender = message.op == Op::send ? rank : message.peer;
      receiver = message.op == Op::send ? message.peer : rank;
      join_with(after, std::exchange(host.last_in_line[{communicator, sender, receiver}], {id}));
    }
    const Round round{communicator, sender, receiver, host.made[{communicator, sender, receiver}]++};
    issued_.push_back({rank, &message, round, std::move(after)});
    rounds_[round].push_back(id);
    host.all.push_back(id);
    return id;
  }

  [[nodiscard]] std::vector<int> parties(const Issued& call) const {
    if (is_transfer(*call.message)) return {call.rank, call.message->peer};
    return members(std::get<0>(std::get<0>(call.round)));
  }

  [[nodiscard]] bool agree(const Issued& left, const Issued& right) const {
    const Message& one = *left.message;
    const Message& other = *right.message;
    if (one.dtype != other.dtype) return false;
    if (is_transfer(one)) return one.count == other.count;
    if (one.op != other.op || one.peer != other.peer || one.reduction != other.reduction) return false;
    const std::vector<int> group = parties(left);
    const auto share = [&](const std::vector<std::int64_t>& splits, const Message& message, int rank) {
      return splits.empty() ? message.count : splits.at(std::ranges::find(group, rank) - group.begin());
    };
    return share(one.gives, one, right.rank) == share(other.takes, other, left.rank);
  }

  [[nodiscard]] bool agree(const Calls& round) const {
    return std::ranges::all_of(round, [&](int left) {
      return std::ranges::all_of(round, [&](int right) { return agree(issued_[left], issued_[right]); });
    });
  }

  // Gloo broadcasts down a binomial tree. A member needs those above it, and those that it sends to.
  static std::vector<int> tree_neighbours(const std::vector<int>& group, int root, int rank) {
    std::vector<int> order = group;
    std::ranges::rotate(order, std::ranges::find(order, root));
    std::vector<std::size_t> parent(order.size());
    for (std::size_t reached = 1; reached < order.size(); reached *= 2) {
      for (std::size_t from = 0; from < reached && from + reached < order.size(); ++from) {
        parent[from + reached] = from;
      }
    }
    const auto own = static_cast<std::size_t>(std::ranges::find(order, rank) - order.begin());
    std::vector<int> needed;
    for (std::size_t above = own; above != 0; above = parent[above]) needed.push_back(order[parent[above]]);
    for (std::size_t other = 1; other < order.size(); ++other) {
      if (parent[other] == own) needed.push_back(order[other]);
    }
    return needed;
  }

  // The ranks whose calls must have started for this one to end.
  [[nodiscard]] std::vector<int> needs(const Issued& call) const {
    const Message& message = *call.message;
    const bool buffered = nccl() && circumstances_->buffered;
    const bool is_root = message.peer == call.rank;
    if (message.op == Op::broadcast && !nccl())
      return tree_neighbours(parties(call), message.peer, call.rank);
    const bool spreads = message.op == Op::broadcast || message.op == Op::scatter;
    const bool only_sends =
        message.op == Op::send || (spreads && is_root) || (message.op == Op::gather && !is_root);
    if (only_sends && buffered) return {};
    const bool direct = message.op == Op::gather || message.op == Op::scatter || (spreads && buffered);
    return direct && !is_root ? std::vector{message.peer} : parties(call);
  }

  bool finish_calls() {
    bool any = false;
    for (Issued& call : issued_) {
      if (call.done || !started(call)) continue;
      const Calls& round = rounds_.at(call.round);
      call.done = std::ranges::all_of(needs(call), [&](int rank) {
        return std::ranges::any_of(
            round, [&](int other) { return issued_[other].rank == rank && started(issued_[other]); });
      });
      any = any || call.done;
    }
    return any;
  }

  const Script* script_;
  const Circumstances* circumstances_;
  std::vector<Host> hosts_;
  std::vector<Issued> issued_;
  std::map<Round, Calls> rounds_;
  std::set<std::pair<Communicator, int>> arrived_;
  std::set<std::string> store_;
};

}  // namespace

std::optional<int> fewest_faults(const Script& script, int limit) {
  std::set<std::pair<std::string, int>> points;
  for (int rank = 0; rank < std::ssize(script.ranks); ++rank) {
    for (const Action& action : script.ranks[rank]) {
      if (action.kind == Kind::ask_local) points.emplace(action.key, rank);
      if (action.kind == Kind::ask_shared) points.emplace(action.key, nobody);
    }
  }
  for (int faults = 0; faults <= limit; ++faults) {
    for (unsigned chosen = 0; chosen < 8U << points.size(); ++chosen) {
      if (std::popcount(chosen >> 3U) != faults) continue;
      Circumstances circumstances{.buffered = (chosen & 1U) == 0,
                                  .concurrent = (chosen & 2U) == 0,
                                  .new_algorithms = (chosen & 4U) != 0};
      unsigned bit = 3;
      for (const auto& point : points) {
        if ((chosen >> bit++ & 1U) != 0) circumstances.fired.insert(point);
      }
      if (World{script, circumstances}.can_fail()) return faults;
    }
  }
  return std::nullopt;
}

}  // namespace hangfuzz::reference
