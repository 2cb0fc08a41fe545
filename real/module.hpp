#pragma once

#include <filesystem>

#include "hangfuzz/real/transport.hpp"

namespace hangfuzz::real {

// Looks in $HANGFUZZ_MODULE_PATH, beside the program, and in the loader's folders. Throws Unsupported.
std::filesystem::path find_module(Backend backend);
// Loads a back end's module for good: `file`, or else the one found. Throws Unsupported.
OpenTransport* load_module(Backend backend, const std::filesystem::path& file);

}  // namespace hangfuzz::real
