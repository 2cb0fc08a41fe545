#include "hangfuzz/reports/sources.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"

namespace hangfuzz::reports {
namespace {

constexpr std::size_t max_source_bytes = std::size_t{4} << 20U;
constexpr std::size_t max_line_columns = 200;

std::map<std::string, std::string, std::less<>>& provided() {
  static std::map<std::string, std::string, std::less<>> files;
  return files;
}

std::string load(std::string_view path) {
  if (const auto found = provided().find(path); found != provided().end()) return found->second;
  constexpr std::array endings{".py",  ".cpp", ".cc", ".cxx", ".c++", ".cu",
                               ".cuh", ".h",   ".hh", ".hpp", ".inl"};
  std::error_code error;
  if (std::ranges::none_of(endings, [&](const char* ending) { return path.ends_with(ending); }) ||
      !std::filesystem::is_regular_file(path, error)) {
    return {};
  }
  try {
    return read_file(path, max_source_bytes);
  } catch (const BadInput&) {
    return {};  // A report without the excerpt is still a report.
  }
}

bool opens_branch_or_loop(std::string_view code) {
  if (code.starts_with("if __name__")) return false;
  if (code.starts_with("} ")) code.remove_prefix(2);
  const auto word = code.substr(0, code.find_first_of(" (:{"));
  constexpr std::array<std::string_view, 7> keywords{"if", "elif", "else", "for", "while", "except", "catch"};
  return std::ranges::find(keywords, word) != keywords.end();
}

}  // namespace

bool provide_source(std::string path, std::string text) {
  provided()[std::move(path)] = std::move(text);
  return true;
}

std::size_t indentation_of(std::string_view line) {
  return std::min(line.find_first_not_of(' '), line.size());
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const auto end = std::min(text.find('\n'), text.size());
    lines.push_back(text.substr(0, end));
    if (lines.back().ends_with('\r')) lines.back().remove_suffix(1);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

const std::vector<std::string>& Sources::lines_of(std::string_view path) {
  const auto [file, added] = files_.try_emplace(std::string{path});
  if (added) {
    const std::string text = load(path);
    for (const auto line : split_lines(text))
      file->second.push_back(shorten(printable(line), max_line_columns));
  }
  return file->second;
}

std::string Sources::line(const Site& site) {
  const auto& lines = lines_of(site.file);
  return site.known() && site.line <= lines.size() ? lines[site.line - 1] : std::string{};
}

std::vector<SourceLine> Sources::around(const Site& site) {
  constexpr std::uint32_t radius = 6;
  const auto& lines = lines_of(site.file);
  std::vector<SourceLine> found;
  if (!site.known() || site.line > lines.size()) return found;
  const auto last = std::min<std::size_t>(site.line + radius, lines.size());
  for (auto number = site.line - std::min(radius, site.line - 1); number <= last; ++number) {
    found.push_back({number, lines[number - 1]});
  }
  return found;
}

std::vector<SourceLine> Sources::outline(const Site& site) {
  const auto& lines = lines_of(site.file);
  std::vector<SourceLine> found;
  if (!site.known() || site.line > lines.size()) return found;
  std::size_t depth = indentation_of(lines[site.line - 1]);
  for (auto number = site.line - 1; number > 0 && depth > 0; --number) {
    const std::string_view text = lines[number - 1];
    const auto code = text.substr(indentation_of(text));
    const bool says_nothing = code.empty() || code.starts_with('#') || code.starts_with("//") ||
                              code.starts_with(')') || code == "{";
    if (says_nothing || indentation_of(text) >= depth) continue;
    depth = indentation_of(text);
    found.push_back({number, std::string{text}});
    if (code.starts_with("def ") || code.starts_with("class ")) break;
  }
  return found;
}

std::vector<SourceLine> Sources::enclosing(const Site& site) {
  auto found = outline(site);
  std::erase_if(found, [](const SourceLine& line) {
    return !opens_branch_or_loop(std::string_view{line.text}.substr(indentation_of(line.text)));
  });
  return found;
}

std::string repository_path(std::string_view file) {
  std::error_code error;
  const auto path = std::filesystem::canonical(file, error);
  for (auto folder = path; !error && folder.has_relative_path();) {
    folder = folder.parent_path();
    if (std::filesystem::exists(folder / ".git", error)) return path.lexically_relative(folder).string();
  }
  return std::string{file};
}

}  // namespace hangfuzz::reports
