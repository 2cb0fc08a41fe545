// Whether dumps belong together.
//
// Dumps are of different jobs if their world sizes differ, two for one rank share no call, or one ends more
// than 10 seconds before another begins.
#pragma once

#include <vector>

#include "hangfuzz/dumps/dump.hpp"

namespace hangfuzz::dumps {

enum class Clocks : bool { trust, ignore };

// Sorts by rank, and keeps the fullest of several dumps of one recorder. A rank may keep several: PyTorch
// records each back end apart. Throws BadInput, naming two files, if they cannot come from one job.
void keep_one_job(std::vector<Dump>& dumps, Clocks clocks);

}  // namespace hangfuzz::dumps
