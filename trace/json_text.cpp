// Text to JSON and back.
#include <algorithm>
#include <cctype>

#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/json_fields.hpp"
#include "hangfuzz/trace/limits.hpp"

namespace hangfuzz {
namespace {

[[noreturn]] void refuse_repeated(std::string_view key) {
  throw BadInput{fmt::format("the key {} is given twice", json_fields::quoted_key(key))};
}

// The library would silently keep the last of two equal keys.
void check_distinct(std::span<std::string_view> keys) {
  std::ranges::sort(keys);
  if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end()) refuse_repeated(*twice);
}

// Before parsing: a deep value would overflow the stack, many keys take quadratic time, and many values take
// several times the file's size.
void check_shape(std::string_view text) {
  std::vector<std::string_view> keys;  // Of the objects that are open.
  std::vector<std::size_t> first_keys;
  std::string_view last_string;
  std::size_t values = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      const std::size_t start = ++at;
      while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
      last_string = text.substr(start, at - start);
    } else if (letter == '[' || letter == '{') {
      first_keys.push_back(keys.size());
      if (std::ssize(first_keys) > limits::json_nesting) {
        throw BadInput{fmt::format("it is nested deeper than the limit of {}", limits::json_nesting)};
      }
    } else if (first_keys.empty()) {
      continue;
    } else if (letter == ':') {
      keys.push_back(last_string);
      if (keys.size() - first_keys.back() > limits::json_keys) {
        throw BadInput{fmt::format("an object has more keys than the limit of {}", limits::json_keys)};
      }
    } else if (letter == ']' || letter == '}') {
      check_distinct(std::span{keys}.subspan(first_keys.back()));
      keys.resize(first_keys.back());
      first_keys.pop_back();
    }
    if ((letter == ',' || letter == '[' || letter == '{') && ++values > limits::json_values) {
      throw BadInput{fmt::format("it holds more values than the limit of {}", limits::json_values)};
    }
  }
}

// The names under "parameters" are the user's own, and keep their letter case.
void lower_keys(Json& json) {
  if (json.is_array()) std::ranges::for_each(json.get_ref<Json::array_t&>(), lower_keys);
  if (!json.is_object()) return;
  Json lowered = Json::object();
  for (auto& [written, value] : json.get_ref<Json::object_t&>()) {
    std::string key = written;
    for (char& letter : key) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (lowered.contains(key)) refuse_repeated(key);
    if (key != "parameters" && key != "environment") lower_keys(value);
    lowered[key] = std::move(value);
  }
  json = std::move(lowered);
}

// Drops the library's "[json.exception.parse_error.101] ".
std::string reason(const Json::exception& error) {
  const std::string_view text = error.what();
  const auto end = text.find("] ");
  return std::string{text.substr(end == std::string_view::npos ? 0 : end + 2, 200)};
}

}  // namespace

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse_json(std::string_view text) {
  if (text.empty()) throw BadInput{"it is empty"};
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw BadInput{"it is UTF-16; save it as UTF-8"};
  check_shape(text);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    throw BadInput{"it is not JSON: " + reason(error)};
  }
}

void read_document(const std::filesystem::path& path, std::string_view what,
                   const std::function<void(const Json&)>& read) {
  const std::string text = read_file(path, limits::edited_bytes);
  const auto refuse = [&](std::string_view cause) {
    throw BadInput{fmt::format("cannot read '{}' as {}: {}", path.string(), what, cause)};
  };
  try {
    Json json = parse_json(text);
    lower_keys(json);
    read(json);
  } catch (const BadInput& error) {
    refuse(error.what());
  } catch (const Json::exception& error) {
    refuse(reason(error));
  }
}

void check_format(const Json& json, int newest) {
  int format = 0;
  json_fields::read(json, "format", format);
  if (format < 1) throw BadInput{fmt::format("there is no format {}", format)};
  if (format > newest) {
    throw BadInput{
        fmt::format("it has format {}, and this hangfuzz reads up to {}; upgrade it", format, newest)};
  }
}

}  // namespace hangfuzz
