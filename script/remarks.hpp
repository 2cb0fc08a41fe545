// What a process says for the result. None of it changes how the run goes.
#pragma once

#include <string_view>
#include <vector>

#include "hangfuzz/loop/rank.hpp"
#include "hangfuzz/script/channel.hpp"

namespace hangfuzz::script {

// `sites` are those that the process has described, by number.
void take_remark(Rank& rank, const std::vector<Site>& sites, std::string_view verb, Message& remark);

}  // namespace hangfuzz::script
