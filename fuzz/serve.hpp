// A worker's own end of its talk with the campaign: one JSON object a line.
#pragma once

#include <tuple>

#include "hangfuzz/fuzz/child.hpp"
#include "hangfuzz/fuzz/journal.hpp"
#include "hangfuzz/fuzz/settings.hpp"

namespace hangfuzz::fuzz {

// A block's fields in order, for writing and reading it as a list.
template <class AnyBlock>
auto fields_of(AnyBlock& block) {
  return std::tie(block.index, block.first_run, block.first_plan, block.begin, block.end, block.world_sizes,
                  block.avoided_points, block.older_order);
}

// Answers requests until the channel closes.
void serve(const Target& target, Journal& journal, Channel& channel);

}  // namespace hangfuzz::fuzz
