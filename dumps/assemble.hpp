// From the dumps of one job to a trace that the diagnosis can read.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "hangfuzz/dumps/dump.hpp"
#include "hangfuzz/trace/rank_set.hpp"

namespace hangfuzz::dumps {

struct Assembly {
  Trace trace{};
  std::vector<std::vector<Extra>> extras{};  // By rank, then by Event::index.
  RankSet missing{};                         // Ranks without a dump.
  RankSet cut_short{};
  RankSet wrapped{};
  bool members_guessed = false;  // Some subgroup's members are known only from who made calls on it.
  bool world_guessed = false;
  bool unknown_op_pending = false;
  bool has_unknown_dtypes = false;
  std::vector<std::pair<int, Call>> raised{};  // With the rank. They are not in the trace.
  std::set<int> order_guessed{};  // Groups of which only the unfinished collectives could be numbered.
  RankSet lacks_recorder{};       // Ranks with a dump, but none of a recorder in which a call waits for them.
};

// Such a call cannot finish anywhere before every member has made it.
constexpr bool needs_everyone(const Call& call) {
  return is_collective(call.op) && !has_root(call.op) && call.op != Op::all_to_all;
}

// Takes what keep_one_job left. Throws BadInput for a list of members that cannot be read.
Assembly assemble(std::vector<Dump> dumps);

// Sets where each host stands, from the progress of its calls. A rank without a whole dump stays unknown.
void place_hosts(Trace& trace);

}  // namespace hangfuzz::dumps
