#pragma once

#include "hangfuzz/real/launcher.hpp"
#include "hangfuzz/real/link.hpp"
#include "hangfuzz/real/real.hpp"

namespace hangfuzz::real {

// Makes this process a rank of the job at the other end of `link`. It returns 0 once every rank has finished
// with nothing found, or another status if the job never began. Otherwise the watchdog ends the process.
int be_rank(const Loop& loop, const Job& job, const Plan& plan, const Options& options, const Launch& launch,
            Link link);

}  // namespace hangfuzz::real
