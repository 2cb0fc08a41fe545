// `hangfuzz diagnose`: the report on a job that has already hung.
#pragma once

#include <filesystem>
#include <span>

#include "hangfuzz/dumps/inputs.hpp"
#include "hangfuzz/dumps/one_job.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::reports {

// Reads Flight Recorder dumps, or the record of a real run, from files and folders. Throws BadInput.
Result diagnose_files(std::span<const std::filesystem::path> paths,
                      dumps::Clocks clocks = dumps::Clocks::trust);
Result diagnose_inputs(dumps::Inputs inputs, dumps::Clocks clocks = dumps::Clocks::trust);

}  // namespace hangfuzz::reports
