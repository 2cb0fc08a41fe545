// What is done with a finding before it is reported.
#pragma once

#include <string_view>

#include "hangfuzz/fuzz/worker.hpp"

namespace hangfuzz::fuzz {

// Confirms the finding, shrinks it, and runs it again to record more. One that does not come again becomes
// inconclusive. Nothing is lost if the rest fails or is interrupted.
Finding refine(const Finding& found, const Target& target, Worker& worker);

// Makes the finding an inconclusive one, because the same plan has given two different runs.
Finding not_deterministic(const Target& target, Finding finding, std::string_view evidence);

}  // namespace hangfuzz::fuzz
