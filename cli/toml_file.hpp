#pragma once

#include <toml++/toml.h>

#include <filesystem>

namespace hangfuzz::cli {

// Reads a TOML file within the limits on size and nesting. Throws BadInput, naming the line.
toml::table read_toml(const std::filesystem::path& file);

}  // namespace hangfuzz::cli
