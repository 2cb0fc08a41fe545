#include "reference/random_script.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

namespace hangfuzz::reference {
namespace {

using Kind = Action::Kind;

constexpr int max_races = 3;

class Writer {
 public:
  explicit Writer(std::uint64_t seed) : random_(seed) {}

  Script write() {
    script_.backend = one_in(3) ? Backend::gloo : Backend::nccl;
    script_.ranks.resize(2 + below(2));
    add_groups();
    for (int steps = 2 + below(4); steps > 0; --steps) add_step();
    for (int edits = below(4); edits > 0; --edits) edit();
    return std::move(script_);
  }

 private:
  // Not a distribution of the standard library, whose results differ between its implementations.
  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }
  bool one_in(int chances) { return below(chances) == 0; }
  int any_rank() { return below(script_.ranks.size()); }

  void add_groups() {
    std::vector<int> world(script_.ranks.size());
    std::iota(world.begin(), world.end(), 0);
    std::vector<int> second = world;
    if (second.size() > 2 && one_in(2)) second.erase(second.begin() + any_rank());
    script_.groups = {world, second};
    for (const int rank : second) script_.ranks[rank].push_back({.kind = Kind::join, .group = 1});
    // With its communicators made, a job can go wrong in subtler ways than in making them.
    if (one_in(4)) return;
    for (int group = 0; group < 2; ++group) {
      for (const int rank : script_.groups[group])
        script_.ranks[rank].push_back({.group = group, .messages = {{}}});
    }
    preamble_ = 3;
  }

  void append(int rank, Action action) {
    const int slot = action.slot = ++slots_;
    const bool async = action.async || action.kind == Kind::batch;
    std::vector<Action>& actions = script_.ranks[rank];
    actions.push_back(std::move(action));
    if (async && one_in(2)) actions.push_back({.kind = one_in(3) ? Kind::finish : Kind::wait, .slot = slot});
    if (one_in(5)) actions.push_back({.kind = one_in(2) ? Kind::read : Kind::synchronize});
  }

  void add_step() {
    constexpr std::array ops{Op::all_reduce, Op::all_reduce, Op::broadcast, Op::reduce,
                             Op::all_gather, Op::gather,     Op::scatter,   Op::reduce_scatter,
                             Op::all_to_all, Op::barrier,    Op::send,      Op::send,
                             Op::recv};
    const int group = below(2);
    const std::vector<int>& members = script_.groups[group];
    const int first = below(members.size());
    const int root = members[first];
    const int other = members[(first + 1 + below(members.size() - 1)) % members.size()];
    const Op op = ops.at(below(ops.size()));
    const std::int64_t count = 1 + below(2);
    const auto transfer = [&](Op way, int peer) {
      return Message{way, count, DType::f32, Reduction::none, peer};
    };
    const bool async = one_in(2);

    if (op == Op::send) {
      append(root, {.group = group, .messages = {transfer(Op::send, other)}, .async = async});
      append(other, {.group = group, .messages = {transfer(Op::recv, root)}, .async = one_in(2)});
    } else if (op == Op::recv) {
      for (const auto& [own, peer] : {std::pair{root, other}, {other, root}}) {
        append(own, {.kind = Kind::batch,
                     .group = group,
                     .messages = {transfer(Op::send, peer), transfer(Op::recv, peer)}});
      }
    } else {
      const bool reduces = op == Op::all_reduce || op == Op::reduce || op == Op::reduce_scatter;
      const Message message{op, count, DType::f32, reduces ? Reduction::sum : Reduction::none,
                            has_root(op) ? root : nobody};
      for (const int rank : members) {
        append(rank, {.group = group,
                      .messages = {op == Op::barrier ? Message{} : message},
                      .async = async && op != Op::barrier});
      }
    }
  }

  // A place in the rank's actions, after its groups are made and at most `last`.
  std::size_t place(int rank, std::size_t last) {
    const std::vector<int>& second = script_.groups[1];
    const std::size_t first = std::ranges::count(second, rank) != 0 ? preamble_ : preamble_ / 3;
    return last <= first ? last : first + below(last - first + 1);
  }

  void insert(int rank, std::size_t at, Action action) {
    script_.ranks[rank].insert(script_.ranks[rank].begin() + static_cast<std::ptrdiff_t>(at),
                               std::move(action));
  }

  // Adds what sets the guard's variables somewhere before `at`, which moves with it.
  Guard condition(int rank, std::size_t& at) {
    Guard guard;
    const bool races_only = one_in(4);
    constexpr std::array lengths{0, 1, 1, 1, 1, 2, 2, 2};
    for (int terms = races_only ? 2 + below(2) : lengths.at(below(lengths.size())); terms > 0; --terms) {
      constexpr std::array kinds{Kind::ask_local, Kind::ask_local, Kind::ask_shared, Kind::look};
      Kind kind = races_only ? Kind::look : kinds.at(below(kinds.size()));
      // The number of schedules grows as the factorial of the number of races.
      if (kind == Kind::look && ++races_ > max_races) kind = Kind::ask_local;
      const std::string key = "point " + std::to_string(++slots_);
      insert(rank, place(rank, at++), {.kind = kind, .slot = slots_, .key = key});
      guard.terms[slots_] = kind != Kind::look || one_in(2);
      if (kind != Kind::look) continue;
      const int writer =
          (rank + 1 + below(script_.ranks.size() - 1)) % static_cast<int>(script_.ranks.size());
      insert(writer, place(writer, script_.ranks[writer].size()), {.kind = Kind::publish, .key = key});
    }
    return guard;
  }

  void edit() {
    const int rank = any_rank();
    std::vector<Action>& actions = script_.ranks[rank];
    if (actions.empty()) return;
    std::size_t at = place(rank, actions.size() - 1);
    while (at < actions.size() && (!actions[at].communicates() || !actions[at].guard.terms.empty())) ++at;
    if (at == actions.size()) return;

    Guard guard = condition(rank, at);
    guard.negated = !guard.terms.empty() && one_in(5);
    Action edited = actions[at];
    edited.guard = guard;
    const int how = below(8);
    if (how == 0) return insert(rank, at, edited);
    if (how == 1) return insert(rank, at + 1, {.kind = Kind::synchronize, .guard = guard});

    // In the rest, the call as it was is made only if the guard does not hold.
    actions[at].guard = {guard.terms, !guard.negated};
    if (how == 2) return;
    if (how == 3 && edited.messages.front().op != Op::barrier) ++edited.messages.front().count;
    if (how == 4 && edited.kind == Kind::call) edited.async = !edited.async;
    const std::size_t later = how <= 4 ? at : at + 1 + below(actions.size() - at);
    insert(rank, later, edited);
  }

  std::mt19937_64 random_;
  Script script_;
  std::size_t preamble_ = 1;
  int slots_ = 0;
  int races_ = 0;
};

}  // namespace

Script random_script(std::uint64_t seed) { return Writer{seed}.write(); }

}  // namespace hangfuzz::reference
