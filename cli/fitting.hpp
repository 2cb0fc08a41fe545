// Fits a script's search to its budget and to memory, where the user's options leave that open.
//
// A plain run is allowed 10 s of counted work, or a sixth of --time if that is more and there is no --runs,
// and twice that once it is shortened. A large job gets --shrink-model, or --shape-only if it then fails on a
// size. A long one gets the --short options, and --steps if it is still too long or fails with those.
#pragma once

#include <functional>

#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/cli/target.hpp"

namespace hangfuzz::cli {

// Searches the job whole. Each time its plain run proves too large, searches a smaller one instead. The
// result says what was done, and `announce` is told before each new start.
Result search_fitted(const Options& options, const Subject& subject,
                     const std::function<Result(fuzz::Target)>& search,
                     const std::function<void(const std::string&)>& announce);

}  // namespace hangfuzz::cli
