// The commands and their options, as the parser defines them.
#pragma once

#include <string>
#include <vector>

namespace hangfuzz::cli {

struct OptionSyntax {
  std::vector<std::string> names{};  // With their hyphens.
  std::string value{};               // As --help shows it, such as FILE. Empty if it takes none.
  std::string about{};               // Its first line stands alone, for a shell's menu.
  std::string heading{};
};

struct CommandSyntax {
  std::string name{};
  std::string operand{};  // As --help shows it, such as TARGET.
  std::string about{};
  std::string about_operand{};
  std::string examples{};
  std::vector<OptionSyntax> options{};
};

std::vector<CommandSyntax> describe_commands();

}  // namespace hangfuzz::cli
