#include "hangfuzz/trace/summary.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/trace/matching.hpp"

namespace hangfuzz::summary {
namespace {

// "rank 0 calls", "ranks 1-3 call".
std::string subject(const RankSet& ranks, std::string_view verb) {
  return fmt::format("{} {}{}", phrase(ranks), verb, ranks.size() == 1 ? "s" : "");
}

std::string argument(const Call& call, Difference differs) {
  switch (differs) {
    case Difference::form:
      return call.listed ? " with a list" : " with one flat tensor";
    case Difference::count:
      return fmt::format(" with {} element{}", call.count, call.count == 1 ? "" : "s");
    case Difference::dtype:
      return fmt::format(" with {}", name_of(call.dtype));
    case Difference::root:
      return fmt::format(" with root {}", call.peer);
    case Difference::reduction:
      return fmt::format(" with {}", name_of(call.reduction));
    default:
      return "";
  }
}

std::string waits_in(const RankCall& side) {
  std::string text = fmt::format("{} in {}", subject(side.ranks, "wait"), name_of(side.call.op));
  if (!side.group.empty() && side.group != "world") text += fmt::format(" on group '{}'", side.group);
  if (side.connecting && side.call.communicator > 0) {
    text += " to create a second communicator";
    if (side.call.device != host_device) text += fmt::format(" on GPU {}", side.call.device);
  }
  return text;
}

}  // namespace

std::string of_mismatch(std::span<const RankCall> sides) {
  const RankCall& left = sides.front();
  const auto right = std::ranges::find_if(
      sides, [&](const RankCall& side) { return difference(left.call, side.call) != Difference::none; });
  if (right == sides.end()) return "the ranks disagree about " + std::string{name_of(left.call.op)};
  const Difference differs = difference(left.call, right->call);
  return fmt::format("{} {}{} where {} {}{}", subject(left.ranks, "call"), name_of(left.call.op),
                     argument(left.call, differs), subject(right->ranks, "call"), name_of(right->call.op),
                     argument(right->call, differs));
}

std::string of_cycle(std::span<const RankCall> sides) {
  if (sides.size() == 1) {
    return waits_in(sides[0]) + (sides[0].ranks.size() == 1 ? " for itself" : " for each other");
  }
  return fmt::format("{} while {}, {}", waits_in(sides[0]), waits_in(sides[1]),
                     sides.size() == 2 ? "each for the other" : "in a cycle of waits");
}

std::string of_absence(Verdict kind, const RankCall& waiting, const RankCall& missing, double timeout) {
  const bool one = missing.ranks.size() == 1;
  if (kind == Verdict::mismatch) {
    return fmt::format("{} {}, but {} without matching it", subject(waiting.ranks, "call"),
                       name_of(waiting.call.op), subject(missing.ranks, "exit"));
  }
  std::string whereabouts = fmt::format("{} not come", one ? "has" : "have");
  if (missing.call.op == Op::exit) whereabouts = one ? "has exited" : "have exited";
  if (missing.call.op == Op::store_wait) whereabouts = one ? "waits on the store" : "wait on the store";
  if (kind == Verdict::timeout && timeout > 0)
    whereabouts += fmt::format(" within the timeout of {:g} s", timeout);
  return fmt::format("{} for {}, which {}", waits_in(waiting), phrase(missing.ranks), whereabouts);
}

std::string of_silence(const RankCall& waiting, const RankSet& silent) {
  return fmt::format("{} for {}, of which there is no record", waits_in(waiting), phrase(silent));
}

}  // namespace hangfuzz::summary
