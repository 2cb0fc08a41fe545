#include "reference/mutants.hpp"

#include <algorithm>
#include <utility>

namespace hangfuzz::reference {
namespace {

std::vector<std::pair<const char*, Message>> alterations(const Message& message,
                                                         const std::vector<int>& members, int rank) {
  std::vector<std::pair<const char*, Message>> altered;
  const auto alter = [&](const char* what) -> Message& { return altered.emplace_back(what, message).second; };

  if (is_point_to_point(message.op)) {
    alter("op").op = message.op == Op::send ? Op::recv : Op::send;
  } else {
    alter("op") =
        message.op == Op::barrier ? Message{Op::all_reduce, 1, DType::f32, Reduction::sum} : Message{};
  }
  if (message.op == Op::barrier) return altered;

  ++(message.gives.empty() ? alter("count").count : alter("count").gives.back());
  alter("dtype").dtype = message.dtype == DType::f32 ? DType::i32 : DType::f32;
  if (message.reduction != Reduction::none) {
    alter("reduction").reduction = message.reduction == Reduction::max ? Reduction::min : Reduction::max;
  }
  const auto other = std::ranges::find_if(members, [&](int member) {
    return member != message.peer && (member != rank || !is_point_to_point(message.op));
  });
  if (message.peer != nobody && other != members.end()) alter("peer").peer = *other;
  return altered;
}

}  // namespace

void for_each_mutant(const Script& script,
                     const std::function<void(const Script&, const std::string& what)>& visit) {
  Script mutant = script;
  for (int rank = 0; rank < std::ssize(script.ranks); ++rank) {
    const std::vector<Action>& original = script.ranks[rank];
    std::vector<Action>& actions = mutant.ranks[rank];
    for (std::ptrdiff_t at = 0; at < std::ssize(original); ++at) {
      const Action& call = original[at];
      if (!call.communicates()) continue;
      const auto show = [&](const std::string& what) {
        visit(mutant, what + " in action " + std::to_string(at + 1) + " of rank " + std::to_string(rank));
        actions = original;
      };

      actions.erase(actions.begin() + at);
      show("drop");
      actions.insert(actions.begin() + at, call);
      show("repeat");
      const auto next = std::find_if(actions.begin() + at + 1, actions.end(), [](const Action& action) {
        return action.communicates() || action.kind == Action::Kind::join ||
               action.kind == Action::Kind::split;
      });
      if (next != actions.end() && next->communicates()) {
        std::swap(actions[at], *next);
        show("swap");
      }
      for (auto& [what, message] : alterations(call.messages.front(), script.groups.at(call.group), rank)) {
        actions[at].messages.front() = std::move(message);
        show(std::string{"another "} + what);
      }
    }
  }
}

}  // namespace hangfuzz::reference
