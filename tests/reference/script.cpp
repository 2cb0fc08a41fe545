#include "reference/script.hpp"

#include <array>
#include <sstream>

namespace hangfuzz::reference {
namespace {

void print(std::ostream& out, const Action& action) {
  constexpr std::array kinds{"call",  "batch",     "wait",       "finish", "read",    "synchronize", "join",
                             "split", "ask_local", "ask_shared", "look",   "publish", "await"};
  if (action.guard.negated || !action.guard.terms.empty()) out << (action.guard.negated ? "unless" : "if");
  for (const auto& [variable, value] : action.guard.terms) out << (value ? " v" : " !v") << variable << ' ';
  out << kinds.at(static_cast<std::size_t>(action.kind)) << (action.async ? " async " : " ") << action.key;
  if (action.communicates() || action.kind == Action::Kind::join) out << "group " << action.group;
  for (const Message& message : action.messages) {
    out << ' ' << name_of(message.op) << ' ' << name_of(message.dtype) << '[' << message.count << "] "
        << name_of(message.reduction) << " peer " << message.peer;
  }
  if (action.slot != nobody) out << " #" << action.slot;
}

}  // namespace

std::string describe(const Script& script) {
  std::ostringstream out;
  out << name_of(script.backend) << '\n';
  for (std::size_t group = 0; group < script.groups.size(); ++group) {
    out << "group " << group << ':';
    for (const int member : script.groups[group]) out << ' ' << member;
    out << '\n';
  }
  for (std::size_t rank = 0; rank < script.ranks.size(); ++rank) {
    out << "rank " << rank << '\n';
    for (const Action& action : script.ranks[rank]) {
      print(out << "  ", action);
      out << '\n';
    }
  }
  return out.str();
}

}  // namespace hangfuzz::reference
