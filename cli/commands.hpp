#pragma once

namespace hangfuzz::cli {

// The whole command line. Returns the exit status.
int run_program(int argc, const char* const* argv);

}  // namespace hangfuzz::cli
