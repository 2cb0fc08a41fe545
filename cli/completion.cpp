#include "hangfuzz/cli/completion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>

#include "hangfuzz/cli/output.hpp"
#include "hangfuzz/cli/syntax.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/trace/choice.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::cli {
namespace {

// What may be typed for a value or an operand.
struct Candidates {
  enum class Source : std::uint8_t { nothing, files, folders, targets, one_word, word_list };
  Source source = Source::nothing;
  std::string words{};  // With spaces between them.
};
using Source = Candidates::Source;

Candidates candidates_for(std::string value) {
  if (value == "TARGET" || value == "NAME") return {Source::targets};
  if (value == "FILE" || value == "PATH" || value == "CASE" || value == "RESULT") return {Source::files};
  if (value == "SHELL") return {Source::one_word, "bash zsh fish"};
  if (value == "FOLDER") return {Source::folders};
  if (value == "KIND,...") {
    std::string kinds;
    for (const VariationKind& kind : variation_kinds())
      kinds += fmt::format("{}{}", kinds.empty() ? "" : " ", kind.name);
    return {Source::word_list, kinds};
  }
  if (value.find('|') == std::string::npos) return {};
  std::ranges::replace(value, '|', ' ');
  return {Source::one_word, value};
}

// A shell's menu has room for one line, and zsh ends it at a bracket.
std::string menu_text(std::string about) {
  about.erase(std::min(about.find('\n'), about.size()));
  std::erase_if(about, [](char letter) { return letter == '[' || letter == ']'; });
  return about;
}

struct Completed {
  std::string program;   // Quoted.
  std::string function;  // The prefix of the script's own functions.
  std::vector<CommandSyntax> commands;
};

std::string bash_action(const std::string& value, const std::string& function) {
  const auto [source, words] = candidates_for(value);
  switch (source) {
    case Source::nothing:
      return "compopt +o default";
    case Source::files:
      return ":";
    case Source::folders:
      return "compopt +o default -o dirnames";
    case Source::targets:
      return function + "_targets \"$1\"";
    case Source::one_word:
    case Source::word_list:
      return fmt::format("{}_offer {}", function, reports::shell_quote(words));
  }
  return {};
}

std::string bash_script(const Completed& completed) {
  std::string names;
  std::string cases;
  for (const CommandSyntax& command : completed.commands) {
    names += command.name + " ";
    std::string flags;
    for (const OptionSyntax& option : command.options) {
      for (const std::string& name : option.names) {
        flags += name + " ";
        if (option.value.empty()) continue;
        cases += fmt::format("    '{} {} '*) {} ;;\n", command.name, name,
                             bash_action(option.value, completed.function));
      }
    }
    cases += fmt::format("    '{} '*' -'*) {}_offer '{}' ;;\n", command.name, completed.function, flags);
    cases +=
        fmt::format("    '{} '*) {} ;;\n", command.name, bash_action(command.operand, completed.function));
  }
  return fmt::format(R"sh({1}_offer() {{
  compopt +o default
  mapfile -t COMPREPLY < <(compgen -P "${{word%"${{word##*,}}"}}" -W "$1" -- "${{word##*,}}")
}}

{1}_targets() {{
  compopt -o filenames
  mapfile -t COMPREPLY < <(compgen -W "$("$1" list 2>/dev/null | cut -d ' ' -f 1)" -- "$word"
                           compgen -d -- "$word"; compgen -f -X '!*.py' -- "$word")
}}

{1}() {{
  local word=$2 previous=$3 earlier
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then {1}_offer '{2}--help --version'; return; fi
  # All that follows a script is the script's.
  for earlier in "${{COMP_WORDS[@]:2:COMP_CWORD-2}}"; do
    [[ $earlier != *.py && $earlier != -m ]] || return 0
  done
  [[ $previous != = ]] || previous=${{COMP_WORDS[COMP_CWORD-2]}}
  case "${{COMP_WORDS[1]}} $previous $word" in
{3}  esac
}}

complete -o default -F {1} {0}
)sh",
                     completed.program, completed.function, names, cases);
}

std::string zsh_action(const std::string& value, const std::string& function) {
  const auto [source, words] = candidates_for(value);
  switch (source) {
    case Source::nothing:
      return " ";
    case Source::files:
      return "_files";
    case Source::folders:
      return "_files -/";
    case Source::targets:
      return function + "_targets";
    case Source::one_word:
      return "(" + words + ")";
    case Source::word_list:
      return "_values -s , kind " + words;
  }
  return {};
}

std::string zsh_script(const Completed& completed) {
  std::string names;
  std::string cases;
  for (const CommandSyntax& command : completed.commands) {
    names += "\n    " + reports::shell_quote(command.name + ":" + menu_text(command.about));
    cases += fmt::format("    {}) _arguments", command.name);
    for (const OptionSyntax& option : command.options) {
      for (const std::string& name : option.names) {
        const bool takes_value = !option.value.empty();
        std::string form = fmt::format("*{}{}[{}]", name, takes_value && name.starts_with("--") ? "=" : "",
                                       menu_text(option.about));
        if (takes_value) form += ":" + option.value + ":" + zsh_action(option.value, completed.function);
        cases += " \\\n      " + reports::shell_quote(form);
      }
    }
    if (!command.operand.empty()) {
      cases += fmt::format(" \\\n      '*:{}:{}'", command.operand,
                           zsh_action(command.operand, completed.function));
    }
    cases += " ;;\n";
  }
  return fmt::format(R"sh(#compdef {0}

{1}_targets() {{
  local -a loops=(${{${{(f)"$($~program list 2>/dev/null)"}}%% *}})
  _alternative 'loops:loop:compadd -a loops' 'files:script:_files -g "*.py"'
}}

{1}() {{
  local program=$words[1]
  local -a subcommands=({2})
  if ((CURRENT == 2)); then _describe command subcommands; return; fi
  shift words
  ((CURRENT--))
  # All that follows a script is the script's.
  if ((${{words[(i)(*.py|-m)]}} < CURRENT)); then _files; return; fi
  case $words[1] in
{3}  esac
}}

if [[ $funcstack[1] == {1} ]]; then {1} "$@"; else compdef {1} {0}; fi
)sh",
                     completed.program, completed.function, names, cases);
}

std::string fish_action(const std::string& value, const std::string& function) {
  const auto [source, words] = candidates_for(value);
  switch (source) {
    case Source::nothing:
      return "-f";
    case Source::files:
      return "-F";
    case Source::folders:
      return "-f -a '(__fish_complete_directories)'";
    case Source::targets:
      return fmt::format("-F -a '({}_loops)'", function);
    case Source::one_word:
      return fmt::format("-f -a '{}'", words);
    case Source::word_list:
      return fmt::format("-f -a '(__fish_append , {})'", words);
  }
  return {};
}

std::string fish_script(const Completed& completed) {
  std::string script = fmt::format(R"sh(function {0}_loops
    set -l words (commandline -opc)
    $words[1] list 2>/dev/null | string replace -r ' .*' ''
end

# All that follows a script is the script's.
function {0}_in
    set -l words (commandline -opc)
    test "$words[2]" = $argv[1]; and not string match -qr -- '\.py$|^-m$' $words
end

)sh",
                                   completed.function);
  for (const CommandSyntax& command : completed.commands) {
    script += fmt::format("complete -c {} -n __fish_use_subcommand -f -a {} -d {}\n", completed.program,
                          command.name, reports::shell_quote(menu_text(command.about)));
    const std::string start =
        fmt::format("complete -c {} -n '{}_in {}'", completed.program, completed.function, command.name);
    script += fmt::format("{} {}\n", start, fish_action(command.operand, completed.function));
    for (const OptionSyntax& option : command.options) {
      script += start;
      for (const std::string& name : option.names)
        script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      if (!option.value.empty()) script += " -r " + fish_action(option.value, completed.function);
      script += fmt::format(" -d {}\n", reports::shell_quote(menu_text(option.about)));
    }
  }
  return script;
}

}  // namespace

int completion_command(const Options& options) {
  const std::map<std::string, std::string (*)(const Completed&)> shells{
      {"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}};
  if (options.operands.size() != 1 || !shells.contains(options.operands.front()))
    throw BadInput{"'completion' takes one shell: bash, zsh or fish"};

  const std::string program = std::filesystem::path{options.program}.filename();
  const auto is_special = [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; };
  std::string function = "_" + program;
  std::ranges::replace_if(function, is_special, '_');
  print(shells.at(options.operands.front())(
      {.program = reports::shell_quote(program), .function = function, .commands = describe_commands()}));
  return exit_ok;
}

}  // namespace hangfuzz::cli
