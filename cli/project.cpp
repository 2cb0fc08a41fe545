#include "hangfuzz/cli/project.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <map>
#include <set>

#include "hangfuzz/cli/target.hpp"
#include "hangfuzz/cli/toml_file.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/suggest.hpp"

namespace hangfuzz::cli {
namespace {

namespace fs = std::filesystem;

struct Key {
  enum class Form : std::uint8_t { word, list, path, paths, boolean };
  std::string_view name;
  Form form = Form::word;
  bool for_search = false;
};

constexpr std::array<Key, 24> setting_keys{{
    {"ranks", Key::Form::list},
    {"nnodes"},
    {"backend"},
    {"local-disk", Key::Form::paths},
    {"strict", Key::Form::boolean},
    {"step-time"},
    {"steps"},
    {"short-epochs"},
    {"short-loops"},
    {"short-batches"},
    {"whole", Key::Form::boolean},
    {"shrink-model", Key::Form::boolean},
    {"shape-only"},
    {"allow-network", Key::Form::boolean},
    {"patience"},
    {"seed"},
    {"cases", Key::Form::path},
    {"runs", Key::Form::word, true},
    {"time", Key::Form::word, true},
    {"exhaustive", Key::Form::word, true},
    {"jobs", Key::Form::word, true},
    {"no-rejoin", Key::Form::boolean, true},
    {"vary", Key::Form::list, true},
    {"no-vary", Key::Form::list, true},
}};

std::vector<std::string> keys_with(std::vector<std::string> others) {
  for (const Key& key : setting_keys) others.emplace_back(key.name);
  return others;
}

// Names are alike whatever their letter case, their separators and the spaces around them.
std::string plain_name(std::string_view text) {
  std::string plain{text.substr(std::min(text.find_first_not_of(" \t"), text.size()))};
  plain.erase(plain.find_last_not_of(" \t") + 1);
  std::ranges::transform(plain, plain.begin(),
                         [](unsigned char letter) { return letter == '_' ? '-' : std::tolower(letter); });
  return plain;
}

Options parse_words(const std::vector<std::string>& words) {
  std::vector<const char*> pointers;
  std::ranges::transform(words, std::back_inserter(pointers), &std::string::c_str);
  return parse_arguments(static_cast<int>(pointers.size()), pointers.data()).value();
}

std::string word_for(const std::string& flag, const std::string& value) {
  return flag + (flag.starts_with("--") ? "=" : "") + value;
}

class Reader {
 public:
  explicit Reader(fs::path file) : file_(std::move(file)) {}

  [[nodiscard]] Project read() const {
    const toml::table document = read_toml(file_);
    Project project;
    const toml::table* ours = find_our_table(document);
    if (ours == nullptr) return project;
    project.has_table = true;
    for (const auto& [key, value] : entries(*ours)) {
      if (key == "accept") {
        std::ranges::transform(words(*value), std::back_inserter(project.accepted), plain_name);
      } else if (key == "scripts") {
        if (!value->is_array()) refuse(*value, "'scripts' must be a list");
        for (const toml::node& entry : *value->as_array()) project.scripts.push_back(script(entry));
      } else {
        project.settings.push_back(setting(key, *value, {"accept", "scripts"}));
      }
    }
    for (ListedScript& listed : project.scripts)
      std::ranges::copy(project.settings, std::back_inserter(listed.settings));
    return project;
  }

 private:
  [[noreturn]] void refuse(const toml::node& node, std::string_view problem) const {
    throw BadInput{fmt::format("{}:{}: {}", file_.string(), node.source().begin.line, problem)};
  }

  // Another tool's table may have a name like ours, but not our keys as well.
  void refuse_if_misspelt(std::string_view prefix, std::string_view name, const toml::node& node) const {
    if (!node.is_table() || did_you_mean(name, std::array{std::string{"hangfuzz"}}).empty()) return;
    const std::vector<std::string> known = keys_with({"accept", "scripts"});
    for (const auto& [key, value] : *node.as_table()) {
      if (std::ranges::count(known, plain_name(key.str())) > 0)
        refuse(value, fmt::format("nothing reads [{}{}]; did you mean [tool.hangfuzz]?", prefix, name));
    }
  }

  [[nodiscard]] const toml::table* find_our_table(const toml::table& document) const {
    const toml::table* ours = nullptr;
    for (const auto& [outer, section] : document) {
      if (!section.is_table()) continue;
      refuse_if_misspelt("", outer.str(), section);
      for (const auto& [inner, value] : *section.as_table()) {
        if (plain_name(outer.str()) != "tool" || plain_name(inner.str()) != "hangfuzz") {
          refuse_if_misspelt(fmt::format("{}.", outer.str()), inner.str(), value);
          continue;
        }
        if (!value.is_table()) refuse(value, "tool.hangfuzz must be a table");
        if (ours != nullptr) refuse(value, "[tool.hangfuzz] is spelt in two ways");
        ours = value.as_table();
      }
    }
    return ours;
  }

  [[nodiscard]] std::map<std::string, const toml::node*> entries(const toml::table& table) const {
    std::map<std::string, const toml::node*> found;
    for (const auto& [key, value] : table) {
      if (!found.emplace(plain_name(key.str()), &value).second)
        refuse(value, fmt::format("'{}' is given twice", plain_name(key.str())));
    }
    return found;
  }

  [[nodiscard]] std::string word(const toml::node& node) const {
    if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
    if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
    if (!node.is_string()) refuse(node, "a string or a number is needed here");
    const std::string& text = node.as_string()->get();
    if (text.find('\0') != std::string::npos) refuse(node, "a string may not hold a null character");
    return text;
  }

  [[nodiscard]] std::vector<std::string> words(const toml::node& node) const {
    if (!node.is_array()) return {word(node)};
    std::vector<std::string> found;
    for (const toml::node& item : *node.as_array()) found.push_back(word(item));
    return found;
  }

  [[nodiscard]] std::string path(const toml::node& node) const {
    const std::string found = (file_.parent_path() / word(node)).lexically_normal();
    return found.starts_with('-') ? "./" + found : found;
  }

  [[nodiscard]] std::string value_of(const Key& key, const toml::node& node) const {
    if (key.form == Key::Form::path) return path(node);
    if (key.form == Key::Form::paths) {
      std::string list;
      for (const std::string& item : words(node))
        list += (list.empty() ? "" : ":") + (file_.parent_path() / item).string();
      return list;
    }
    if (key.form == Key::Form::boolean && node.is_boolean()) return node.value_or(false) ? "true" : "false";
    if (key.form == Key::Form::list) {
      std::string list;
      for (const std::string& item : words(node)) list += (list.empty() ? "" : ",") + plain_name(item);
      // People write "2, 3" and "2 - 8".
      for (const std::string_view spaced : {", ", " ,", "- ", " -"}) {
        for (std::size_t at = 0; (at = list.find(spaced)) != std::string::npos;)
          list.erase(at + spaced.find(' '), 1);
      }
      return list;
    }
    std::string plain = plain_name(word(node));
    if (key.form == Key::Form::boolean && plain != "true" && plain != "false")
      refuse(node, fmt::format("'{}' takes true or false", key.name));
    if (plain.empty()) refuse(node, fmt::format("'{}' is empty", key.name));
    return plain;
  }

  [[nodiscard]] Setting setting(const std::string& name, const toml::node& value,
                                std::vector<std::string> other_keys) const {
    const auto* const key = std::ranges::find(setting_keys, name, &Key::name);
    if (key == setting_keys.end()) {
      refuse(value,
             fmt::format("hangfuzz has no setting '{}'{}", name,
                         name == "nproc-per-node" ? "; did you mean 'ranks'?"
                                                  : did_you_mean(name, keys_with(std::move(other_keys)))));
    }
    Setting made{.flag = name == "ranks" ? "-n" : "--" + name,
                 .value = value_of(*key, value),
                 .for_search = key->for_search};
    // Checked here, where its line is known, and whether or not this command will use it.
    try {
      if (!made.value.empty()) check_options(parse_words({"", "fuzz", word_for(made.flag, made.value)}));
    } catch (const BadInput& error) {
      refuse(value, fmt::format("in '{}': {}", name, error.what()));
    }
    return made;
  }

  // It runs in the folder of this file. A string is for a shell.
  [[nodiscard]] std::vector<std::string> launch_line(const toml::node& node) const {
    std::vector<std::string> line =
        node.is_array() ? words(node) : std::vector<std::string>{"sh", "-c", word(node)};
    if (line.empty()) refuse(node, "'command' is empty");
    if (file_.has_parent_path()) line.insert(line.begin(), {"env", "-C", file_.parent_path()});
    return line;
  }

  [[nodiscard]] ListedScript script(const toml::node& entry) const {
    if (!entry.is_table()) return {.name = word(entry), .command = {path(entry)}};
    ListedScript listed;
    std::vector<std::string> arguments;
    for (const auto& [key, value] : entries(*entry.as_table())) {
      if (!listed.command.empty() && (key == "path" || key == "module"))
        refuse(*value, "a script has a 'path', a 'module' or a 'command', and not two");
      if (key == "command") {
        listed.command = launch_line(*value);
        if (listed.name.empty()) listed.name = fmt::format("{}", fmt::join(words(*value), " "));
      } else if (key == "path" || key == "module") {
        listed.command =
            key == "path" ? std::vector{path(*value)} : std::vector<std::string>{"-m", word(*value)};
        if (listed.name.empty()) listed.name = word(*value);
      } else if (key == "name") {
        listed.name = word(*value);
      } else if (key == "args") {
        arguments = words(*value);
      } else if (key == "expect") {
        const auto verdict = from_name<Verdict>(plain_name(word(*value)));
        if (!verdict) refuse(*value, fmt::format("'{}' is not a verdict", word(*value)));
        listed.expect = *verdict;
      } else {
        listed.settings.push_back(
            setting(key, *value, {"path", "module", "command", "name", "args", "expect"}));
      }
    }
    if (listed.command.empty()) refuse(entry, "a script needs a 'path', a 'module' or a 'command'");
    listed.command.insert(listed.command.end(), arguments.begin(), arguments.end());
    return listed;
  }

  fs::path file_;
};

bool command_line_gives(const Options& options, const std::string& flag) {
  if (flag == "-n") return !options.ranks.empty() || !options.ranks_per_node.empty();
  // A script's own arguments come last, and are none of ours.
  const std::size_t scripts_words = options.command == "suite" ? 0 : options.operands.size();
  return std::any_of(options.words.begin(), options.words.end() - static_cast<std::ptrdiff_t>(scripts_words),
                     [&](const std::string& word) { return word == flag || word.starts_with(flag + "="); });
}

}  // namespace

Project read_project() {
  std::error_code error;
  fs::path upwards;
  for (fs::path folder = fs::current_path(error);; folder = folder.parent_path(), upwards /= "..") {
    if (fs::is_regular_file(folder / "pyproject.toml", error))
      return Reader{upwards / "pyproject.toml"}.read();
    if (folder == folder.parent_path()) return {};
  }
}

Options with_settings(const Options& options, std::span<const Setting> settings) {
  const bool searches = options.command == "fuzz" || options.command == "suite";
  std::vector<std::string> words{options.program, options.command};
  std::set<std::string> settled;
  for (const auto& [flag, value, for_search] : settings) {
    if (!settled.insert(flag).second || value.empty()) continue;
    if ((for_search && !searches) || command_line_gives(options, flag)) continue;
    words.push_back(
        word_for(flag, flag == "-n" && !searches ? value.substr(0, value.find_first_of(",-")) : value));
  }
  words.insert(words.end(), options.words.begin() + 1, options.words.end());
  return parse_words(words);
}

}  // namespace hangfuzz::cli
