// Public: torch.distributed's object collectives, on strings of bytes. Each sends sizes and then bytes, on
// the current device, and blocks the host of a rank that reads either. Roots are global ranks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz {

// Returns the root's object.
std::string broadcast_object(const Rank& rank, const Group& group, std::string_view object, int root,
                             Site site = {});
std::vector<std::string> all_gather_object(const Rank& rank, const Group& group, std::string_view object,
                                           Site site = {});
// Returns nothing away from the root.
std::vector<std::string> gather_object(const Rank& rank, const Group& group, std::string_view object,
                                       int root, Site site = {});
// The root gives one object for each member; the others' `objects` are ignored.
std::string scatter_object(const Rank& rank, const Group& group, const std::vector<std::string>& objects,
                           int root, Site site = {});

}  // namespace hangfuzz
