// The ways to run a loop on the simulator. Its code runs in child processes, so whatever it does is reported.
// All throw BadInput.
#pragma once

#include "hangfuzz/fuzz/settings.hpp"

namespace hangfuzz::fuzz {

// One run, exactly as planned. A finding is saved as a case.
Result run_once(const Target& target, const Plan& plan);

// Saved cases, a plain run at each rank count, single faults at the boundaries, then random plans. Each
// distinct finding is shrunk and saved.
Result run_campaign(const Target& target);

}  // namespace hangfuzz::fuzz
