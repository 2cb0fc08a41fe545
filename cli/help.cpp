#include "hangfuzz/cli/help.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/reports/terminal.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/choice.hpp"

namespace hangfuzz::cli {
namespace {

struct HelpEntry {
  std::string name;
  std::string about;
};

struct HelpSection {
  std::string heading;
  std::vector<HelpEntry> entries{};
};

std::string render_section(const HelpSection& section) {
  constexpr std::size_t name_columns = 24;
  if (section.entries.empty()) return {};
  reports::Terminal out{false};
  out.line();
  out.line({{section.heading + ":"}});
  for (const HelpEntry& entry : section.entries) {
    std::string lead = "  " + entry.name;
    if (lead.size() + 2 > name_columns) out.line({{std::exchange(lead, {})}});
    for (const auto line : reports::split_lines(entry.about))
      out.paragraph({fmt::format("{:{}}", std::exchange(lead, {}), name_columns)}, {line});
  }
  return out.take();
}

HelpEntry entry_for(const OptionSyntax& option) {
  return {reports::join({reports::join(option.names, ", "), option.value}, " "), option.about};
}

const OptionSyntax* find_option(const CommandSyntax& command, const std::string& name) {
  const auto found = std::ranges::find_if(
      command.options, [&](const OptionSyntax& option) { return option.names.front() == name; });
  return found == command.options.end() ? nullptr : &*found;
}

std::vector<std::string> common_names(const CommandSyntax& command) {
  const std::map<std::string, std::vector<std::string>> common{
      {"fuzz", {"-n", "--time", "--runs", "--backend", "--html"}},
      {"run", {"-n", "--backend", "--steps", "--html"}},
      {"suite", {"--runs", "--junit", "--github"}},
      {"replay", {"--pdb", "--real", "--html"}},
      {"real", {"-n", "--backend", "--timeout"}},
      {"diagnose", {"--html", "--frames"}},
      {"report", {"--html", "--coverage"}},
      {"merge", {"--json", "--html", "--coverage"}},
  };
  const auto found = common.find(command.name);
  return found == common.end() ? std::vector<std::string>{} : found->second;
}

std::vector<HelpEntry> common_entries(const CommandSyntax& command) {
  std::vector<HelpEntry> entries;
  for (const std::string& name : common_names(command)) {
    if (const OptionSyntax* option = find_option(command, name)) entries.push_back(entry_for(*option));
  }
  return entries;
}

// In the order in which the parser defines them, but with --help last.
std::vector<HelpSection> other_sections(const CommandSyntax& command) {
  const std::vector<std::string> common = common_names(command);
  std::vector<OptionSyntax> options = command.options;
  std::ranges::stable_partition(options,
                                [](const OptionSyntax& option) { return option.names.front() != "-h"; });
  std::vector<HelpSection> sections;
  for (const OptionSyntax& option : options) {
    if (std::ranges::count(common, option.names.front()) != 0) continue;
    auto section = std::ranges::find(sections, option.heading, &HelpSection::heading);
    if (section == sections.end()) section = sections.insert(section, HelpSection{option.heading});
    section->entries.push_back(entry_for(option));
  }
  return sections;
}

HelpSection kinds_section() {
  HelpSection section{"Kinds of variation, for --vary and --no-vary"};
  for (const VariationKind& kind : variation_kinds())
    section.entries.push_back({std::string{kind.name}, std::string{kind.meaning}});
  return section;
}

}  // namespace

std::string program_help(const std::string& program, std::span<const CommandSyntax> commands) {
  std::string text = fmt::format(
      "Finds the hangs of a distributed training job on a CPU, and names the lines.\n"
      "Usage: {} COMMAND [OPTIONS] ...\n",
      program);
  const auto write_commands = [&](const char* heading, const std::vector<std::string>& names) {
    HelpSection section{heading};
    for (const std::string& name : names) {
      const auto command = std::ranges::find(commands, name, &CommandSyntax::name);
      if (command != commands.end()) section.entries.push_back({name, command->about});
    }
    text += render_section(section);
  };
  write_commands("Common commands", {"fuzz", "run", "replay", "diagnose"});
  if (const auto fuzz = std::ranges::find(commands, "fuzz", &CommandSyntax::name); fuzz != commands.end())
    text += render_section({"Common options of fuzz", common_entries(*fuzz)});
  write_commands("CI and saved results", {"suite", "report", "merge"});
  write_commands("Other commands", {"real", "list", "doctor", "completion"});
  text += render_section({"Help",
                          {{"-h, --help", "Show this help. After a command, show all of its options"},
                           {"--version", "Show the version"}}});
  return text +
         "\nExamples:\n"
         "  hangfuzz fuzz -n 2 train.py --lr 0.1     # your script, where torchrun would be\n"
         "  hangfuzz diagnose dumps/                 # a job that has already hung\n"
         "  hangfuzz fuzz dataloader-reload          # a built-in example of a bug\n\n"
         "Exit status: 0 nothing found, 1 a finding, 2 bad usage or input, 3 inconclusive.\n";
}

std::string command_help(const std::string& program, const CommandSyntax& command) {
  std::string text = fmt::format("{}\nUsage: {}\n", command.about,
                                 reports::join({program, command.name, "[OPTIONS]", command.operand}, " "));
  if (!command.operand.empty())
    text += render_section({"Arguments", {{command.operand, command.about_operand}}});
  text += render_section({"Common options", common_entries(command)});
  text += fmt::format("\nExamples:\n{}\n", command.examples);
  for (const HelpSection& section : other_sections(command)) text += render_section(section);
  if (find_option(command, "--vary") != nullptr) text += render_section(kinds_section());
  return text;
}

}  // namespace hangfuzz::cli
