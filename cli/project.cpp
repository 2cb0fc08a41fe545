// The one file that knows toml++.
#include "hangfuzz/cli/project.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/limits.hpp"
#include "hangfuzz/trace/suggest.hpp"

namespace hangfuzz::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array run_keys{"ranks", "nnodes", "backend", "step-time", "patience", "seed", "cases"};
constexpr std::array search_keys{"runs", "time", "jobs", "vary", "no-vary"};

bool is_among(std::string_view key, const auto& keys) { return std::ranges::find(keys, key) != keys.end(); }

class Reader {
 public:
  explicit Reader(fs::path file) : file_(std::move(file)) {}

  [[nodiscard]] Project read() const {
    toml::table document;
    try {
      document = toml::parse(read_file(file_, limits::document_bytes));
    } catch (const toml::parse_error& error) {
      throw BadInput{
          fmt::format("{}:{}: {}", file_.string(), error.source().begin.line, error.description())};
    }
    Project project;
    const toml::node* ours = document.at_path("tool.hangfuzz").node();
    if (ours == nullptr) return project;
    if (!ours->is_table()) refuse(*ours, "tool.hangfuzz must be a table");
    for (const auto& [key, value] : *ours->as_table()) {
      if (key == "accept") {
        project.accepted = words(value);
      } else if (key == "scripts") {
        if (!value.is_array()) refuse(value, "'scripts' must be a list");
        for (const toml::node& entry : *value.as_array()) project.scripts.push_back(script(entry));
      } else {
        project.settings.push_back(setting(key.str(), value, {"accept", "scripts"}));
      }
    }
    return project;
  }

 private:
  [[noreturn]] void refuse(const toml::node& node, std::string_view problem) const {
    throw BadInput{fmt::format("{}:{}: {}", file_.string(), node.source().begin.line, problem)};
  }

  [[nodiscard]] std::string word(const toml::node& node) const {
    if (const auto* text = node.as_string()) return text->get();
    if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
    if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
    refuse(node, "a string or a number is needed here");
  }

  [[nodiscard]] std::vector<std::string> words(const toml::node& node) const {
    if (!node.is_array()) return {word(node)};
    std::vector<std::string> found;
    for (const toml::node& item : *node.as_array()) found.push_back(word(item));
    return found;
  }

  [[nodiscard]] std::string path(const toml::node& node) const {
    return (file_.parent_path() / word(node)).lexically_normal();
  }

  [[nodiscard]] Setting setting(std::string_view key, const toml::node& value,
                                std::vector<std::string> known) const {
    if (!is_among(key, run_keys) && !is_among(key, search_keys)) {
      known.insert(known.end(), run_keys.begin(), run_keys.end());
      known.insert(known.end(), search_keys.begin(), search_keys.end());
      refuse(value, fmt::format("hangfuzz has no setting '{}'{}", key, did_you_mean(key, known)));
    }
    Setting made{.flag = key == "ranks" ? "-n" : fmt::format("--{}", key),
                 .for_search = is_among(key, search_keys)};
    for (const std::string& item : words(value)) made.value += (made.value.empty() ? "" : ",") + item;
    if (key == "cases") made.value = path(value);
    return made;
  }

  [[nodiscard]] ListedScript script(const toml::node& entry) const {
    if (!entry.is_table()) return {.name = word(entry), .command = {path(entry)}};
    ListedScript listed;
    std::vector<std::string> arguments;
    for (const auto& [key, value] : *entry.as_table()) {
      if (key == "path" || key == "module") {
        if (!listed.command.empty()) refuse(value, "a script has a 'path' or a 'module', not both");
        listed.command =
            key == "path" ? std::vector{path(value)} : std::vector<std::string>{"-m", word(value)};
        if (listed.name.empty()) listed.name = word(value);
      } else if (key == "name") {
        listed.name = word(value);
      } else if (key == "args") {
        arguments = words(value);
      } else if (key == "expect") {
        const auto verdict = from_name<Verdict>(word(value));
        if (!verdict) refuse(value, fmt::format("'{}' is not a verdict", word(value)));
        listed.expect = *verdict;
      } else {
        listed.settings.push_back(setting(key.str(), value, {"path", "module", "name", "args", "expect"}));
      }
    }
    if (listed.command.empty()) refuse(entry, "a script needs a 'path' or a 'module'");
    listed.command.insert(listed.command.end(), arguments.begin(), arguments.end());
    return listed;
  }

  fs::path file_;
};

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

}  // namespace hangfuzz::cli
