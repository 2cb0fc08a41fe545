#pragma once

#include <filesystem>

#include "hangfuzz/real/transport.hpp"

namespace hangfuzz::real {

// Loads a back end's module for good. Unless `file` names it, it is looked for in $HANGFUZZ_MODULE_PATH,
// beside the program, and where it was built. Throws Unsupported, naming what is missing.
OpenTransport* load_module(Backend backend, const std::filesystem::path& file);

}  // namespace hangfuzz::real
