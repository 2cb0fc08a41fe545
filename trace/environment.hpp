// The variables of CUDA, NCCL and PyTorch that change where a host blocks.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace hangfuzz {

using Environment = std::map<std::string, std::string, std::less<>>;

// Those that this process has.
Environment blocking_environment();

// Gives this process, and so its children, those of a saved job. Any other variable is bad input.
void restore(const Environment& saved);

}  // namespace hangfuzz
