// The verbs that a Python process sends. verbs.cpp has the table; hangfuzz/_rank/wire.py is the other end.
#pragma once

#include <optional>
#include <string_view>

#include "hangfuzz/script/channel.hpp"

namespace hangfuzz::script {

class Proxy;

// Acts on a message of a rank's. Returns the answer, or nothing for a notice, which has none.
std::optional<Message> handle_verb(Proxy& proxy, Message& message);
// The same, while the rank may send only notices.
void handle_notice(Proxy& proxy, Message& message);

// These are also read outside the table, or come from a process that is no rank.
namespace verbs {
extern const std::string_view error, finish, resume, spawn, trains, no_launcher, vary, step_end;
extern const std::string_view snapshot_offer, snapshot_resumed, snapshot_missed;
}  // namespace verbs

}  // namespace hangfuzz::script
