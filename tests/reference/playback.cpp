#include "reference/playback.hpp"

#include <map>
#include <numeric>
#include <utility>

namespace hangfuzz::reference {
namespace {

using Kind = Action::Kind;

class Player {
 public:
  Player(const Script& script, Rank& rank) : script_(&script), rank_(&rank), groups_{{0, rank.world()}} {}

  void play() {
    std::uint32_t line = 0;
    for (const Action& action : script_->ranks.at(rank_->id())) {
      site_ = {"script", ++line};
      if (action.guard.holds(variables_)) perform(action);
    }
  }

 private:
  void perform(const Action& action) {
    switch (action.kind) {
      case Kind::call:
        if (!action.async) return call<void>(groups_.at(action.group), action);
        handles_[action.slot] = call<Work>(groups_.at(action.group).async(), action);
        return;
      case Kind::batch:
        return batch(action);
      case Kind::wait:
        return handles_[action.slot].wait(site_);
      case Kind::finish:
        return handles_[action.slot].synchronize(site_);
      case Kind::read:
        return static_cast<void>(rank_->zeros(1).item(site_));
      case Kind::synchronize:
        return rank_->synchronize(site_);
      case Kind::join:
        return join(action.group);
      case Kind::split:
        groups_[action.slot] = groups_.at(action.group).split(action.slot, rank_->id(), site_);
        return;
      case Kind::ask_local:
        return set_if(rank_->vary(action.key, false, site_), action.slot);
      case Kind::ask_shared:
        return set_if(rank_->vary(shared(action.key), false, site_), action.slot);
      case Kind::look:
        return set_if(rank_->store().contains(action.key, site_), action.slot);
      case Kind::publish:
        return rank_->store().set(action.key, "", site_);
      case Kind::await:
        rank_->store().get(action.key, site_);
        return;
    }
  }

  void set_if(bool condition, int variable) {
    if (condition) variables_.insert(variable);
  }

  // Groups are created in the order of their numbers.
  void join(int group) {
    rank_->skip_groups(group - std::exchange(last_joined_, group) - 1);
    groups_[group] = rank_->new_group(script_->groups.at(group), {}, site_);
  }

  void batch(const Action& action) {
    std::vector<P2POp> transfers;
    for (const Message& message : action.messages) {
      transfers.push_back({message.op, rank_->shape_only(message.count, message.dtype), message.peer, 0});
    }
    handles_[action.slot] = groups_.at(action.group).async().batch(transfers, site_);
  }

  template <class Returned>
  Returned call(const Operations<Returned>& group, const Action& action) {
    const Message& message = action.messages.front();
    const auto buffer = [&](std::int64_t count) { return rank_->shape_only(count, message.dtype); };
    const auto total = [&](const auto& splits) { return buffer(std::reduce(splits.begin(), splits.end())); };
    const Buffer part = buffer(message.count);
    const Buffer whole = buffer(message.count * groups_.at(action.group).size());
    switch (message.op) {
      case Op::all_reduce:
        return group.all_reduce(part, message.reduction, site_);
      case Op::broadcast:
        return group.broadcast(part, message.peer, site_);
      case Op::reduce:
        return group.reduce(part, message.peer, message.reduction, site_);
      case Op::all_gather:
        return group.all_gather(whole, part, site_);
      case Op::gather:
        return group.gather(whole, part, message.peer, site_);
      case Op::scatter:
        return group.scatter(part, whole, message.peer, site_);
      case Op::reduce_scatter:
        return group.reduce_scatter(part, whole, message.reduction, site_);
      case Op::all_to_all:
        if (message.gives.empty()) return group.all_to_all(whole, whole, site_);
        return group.all_to_all(total(message.takes), total(message.gives), {message.takes, message.gives},
                                site_);
      case Op::send:
        return group.send(part, message.peer, 0, site_);
      case Op::recv:
        return group.recv(part, message.peer, 0, site_);
      default:
        return group.barrier(site_);
    }
  }

  const Script* script_;
  Rank* rank_;
  Site site_;
  std::map<int, Group> groups_;
  int last_joined_ = 0;
  std::map<int, Work> handles_;
  std::set<int> variables_;
};

}  // namespace

Loop as_loop(const Script& script) {
  return {.name = "script",
          .options = {.backend = script.backend, .ranks = {static_cast<int>(script.ranks.size())}},
          .body = [&script](Rank& rank) { Player{script, rank}.play(); }};
}

}  // namespace hangfuzz::reference
