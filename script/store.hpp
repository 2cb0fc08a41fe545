// A script's requests to its key-value store. python/hangfuzz/_sim/store.py is the other end.
#pragma once

#include <string_view>

#include "hangfuzz/loop/rank.hpp"
#include "hangfuzz/script/channel.hpp"

namespace hangfuzz::script {

// Values travel as text, which Python makes of their bytes.
Message answer_store(Rank& rank, std::string_view verb, const Site& site, Message& request);

}  // namespace hangfuzz::script
