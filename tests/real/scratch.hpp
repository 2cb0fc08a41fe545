#pragma once

#include <unistd.h>

#include "support/temporary_folder.hpp"

namespace hangfuzz::testing {

// A folder for one job's records, and for the double's messages.
struct Scratch : TemporaryFolder {
  Scratch() { setenv("HANGFUZZ_DOUBLE_DIR", path().c_str(), 1); }
};

}  // namespace hangfuzz::testing
