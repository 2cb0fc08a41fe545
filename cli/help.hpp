// The text of --help: what most people need comes first, and the rest follows under headings.
#pragma once

#include <span>
#include <string>

#include "hangfuzz/cli/syntax.hpp"

namespace hangfuzz::cli {

std::string program_help(const std::string& program, std::span<const CommandSyntax> commands);
std::string command_help(const std::string& program, const CommandSyntax& command);

}  // namespace hangfuzz::cli
