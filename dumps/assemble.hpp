// From the dumps of one job to a trace that the diagnosis can read.
#pragma once

#include <string>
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
};

// Takes what keep_one_job left. Throws BadInput for a list of members that cannot be read.
Assembly assemble(std::vector<Dump> dumps);

// Sets where each host stands, from the progress of its calls. A rank without a whole dump stays unknown.
void place_hosts(Trace& trace);

}  // namespace hangfuzz::dumps
