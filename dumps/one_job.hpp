// Whether dumps belong together.
#pragma once

#include <vector>

#include "hangfuzz/dumps/dump.hpp"

namespace hangfuzz::dumps {

enum class Clocks : bool { trust, ignore };

// Sorts by rank, and keeps the fullest of several dumps of one recorder. A rank may keep several: PyTorch
// records each back end apart. Throws BadInput, naming two files, if they cannot come from one job.
void keep_one_job(std::vector<Dump>& dumps, Clocks clocks);

}  // namespace hangfuzz::dumps
