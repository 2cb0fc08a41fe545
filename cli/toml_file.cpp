#include "hangfuzz/cli/toml_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"

namespace hangfuzz::cli {
namespace {

constexpr std::size_t toml_bytes = std::size_t{4} << 20U;
constexpr std::size_t toml_nesting = 64;

// Returns the position of the last quote of the string that starts at `at`.
std::size_t skip_toml_string(std::string_view text, std::size_t at) {
  const char quote = text[at];
  const std::string triple(3, quote);
  const std::string_view closing = text.substr(at, text.substr(at, 3) == triple ? 3 : 1);
  for (at += closing.size(); at < text.size() && !text.substr(at).starts_with(closing); ++at) {
    if (quote == '"' && text[at] == '\\') ++at;
  }
  return std::min(text.find_first_not_of(quote, at), text.size()) - 1;
}

// toml++ recurses once for each part of a dotted key, with no limit, so this comes before it.
void check_toml_nesting(std::string_view text, const std::filesystem::path& file) {
  std::vector<std::size_t> open{0};  // The depth at each bracket that is open.
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"':
      case '\'':
        at = skip_toml_string(text, at);
        break;
      case '#':
        at = std::min(text.find('\n', at), text.size()) - 1;
        break;
      case '.':
        ++depth;
        break;
      case '[':
      case '{':
        open.push_back(++depth);
        break;
      case ']':
      case '}':
        if (open.size() > 1) open.pop_back();
        [[fallthrough]];
      case ',':
      case '\n':
        depth = open.back();
        break;
      default:
        break;
    }
    if (depth > toml_nesting) {
      throw BadInput{fmt::format("{}:{}: nested deeper than the limit of {}", file.string(),
                                 std::ranges::count(text.substr(0, at), '\n') + 1, toml_nesting)};
    }
  }
}

}  // namespace

toml::table read_toml(const std::filesystem::path& file) {
  const std::string text = read_file(file, toml_bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw BadInput{fmt::format("{} is in UTF-16, and TOML must be saved as UTF-8", file.string())};
  check_toml_nesting(text, file);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw BadInput{fmt::format("{}:{}: {}", file.string(), error.source().begin.line, error.description())};
  }
}

}  // namespace hangfuzz::cli
