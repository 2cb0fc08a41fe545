// Fits a script's search to its budget and to memory, where the user's options leave that open.
#pragma once

#include <functional>

#include "hangfuzz/cli/options.hpp"
#include "hangfuzz/cli/target.hpp"

namespace hangfuzz::cli {

// Searches the job whole. Each time its plain run proves too large, searches a smaller one instead. The
// result says what was done.
Result search_fitted(const Options& options, const Subject& subject,
                     const std::function<Result(fuzz::Target)>& search);

}  // namespace hangfuzz::cli
