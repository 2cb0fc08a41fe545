#pragma once

// TOML 1.1, which other tools' tables may use.
#define TOML_ENABLE_UNRELEASED_FEATURES 1  // NOLINT(*-macro-usage)
#include <toml++/toml.h>

#include <filesystem>

namespace hangfuzz::cli {

// Reads a TOML file within the limits on size and nesting. Throws BadInput, naming the line.
toml::table read_toml(const std::filesystem::path& file);

}  // namespace hangfuzz::cli
