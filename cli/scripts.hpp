// What the commands do differently for a PyTorch script. All throw BadInput.
#pragma once

#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/cli/target.hpp"
#include "hangfuzz/fuzz/settings.hpp"
#include "hangfuzz/script/script.hpp"

namespace hangfuzz::cli {

script::Settings script_settings(const Options& options);

// Runs the case once more, and starts Python's debugger at the deciding test, or else at the call that the
// finding blames.
void debug_finding(const Finding& finding, fuzz::Target target, const Plan& plan, script::Settings settings);

// `hangfuzz real`, and `replay --real`.
Result run_script_for_real(const Subject& subject, const Plan& plan, const Options& options);

}  // namespace hangfuzz::cli
