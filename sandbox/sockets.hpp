#pragma once

#include "hangfuzz/sandbox/caller.hpp"
#include "hangfuzz/sandbox/run.hpp"
#include "hangfuzz/trace/sockets.hpp"

namespace hangfuzz::sandbox {

// bind(2) and connect(2). A Unix socket with a path is a file too; loader workers make one.
[[nodiscard]] Reply serve_bind(Run& run, const Caller& caller);
[[nodiscard]] Reply serve_connect(Run& run, const Caller& caller);

}  // namespace hangfuzz::sandbox
