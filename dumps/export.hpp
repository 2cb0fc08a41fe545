#pragma once

#include <filesystem>
#include <string>

#include "hangfuzz/trace/record.hpp"

namespace hangfuzz::dumps {

// The pickle that PyTorch's Flight Recorder would have written on that rank.
std::string to_dump(const Trace& trace, int rank);

// One file for each rank that has a record, under PyTorch's default names. Throws BadInput if the folder
// holds such files for further ranks, since together they would pass for one job.
void write_dumps(const Trace& trace, const std::filesystem::path& folder);

}  // namespace hangfuzz::dumps
