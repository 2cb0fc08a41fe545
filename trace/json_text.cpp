// Text to JSON and back, and the fields that every format shares.
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/json_fields.hpp"
#include "hangfuzz/trace/limits.hpp"
#include "hangfuzz/trace/suggest.hpp"

namespace hangfuzz {
namespace {

std::string quoted_key(std::string_view key) {
  constexpr std::size_t most_shown = 100;
  return fmt::format("'{}{}'", key.substr(0, most_shown), key.size() > most_shown ? "..." : "");
}

[[noreturn]] void refuse_repeated(std::string_view key) {
  throw BadInput{fmt::format("the key {} is given twice", quoted_key(key))};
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
    if (key != "parameters") lower_keys(value);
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

namespace json_fields {

const Json& required(const Json& object, const char* key) {
  if (!object.is_object()) {
    throw BadInput{fmt::format("expected an object with the key '{}', found {}", key, object.type_name())};
  }
  const auto found = object.find(key);
  if (found != object.end()) return *found;
  const std::array wanted{std::string{key}};
  for (const auto& item : object.items()) {
    if (did_you_mean(item.key(), wanted).empty()) continue;
    throw BadInput{fmt::format("the key '{}' is missing; is {} meant for it?", key, quoted_key(item.key()))};
  }
  throw BadInput{fmt::format("the key '{}' is missing", key)};
}

void refuse_unknown_keys(const Json& object, std::initializer_list<const char*> known) {
  if (!object.is_object()) return;
  const std::vector<std::string> names{known.begin(), known.end()};
  for (const auto& item : object.items()) {
    if (std::ranges::find(names, item.key()) != names.end()) continue;
    throw BadInput{
        fmt::format("the key {} is unknown{}", quoted_key(item.key()), did_you_mean(item.key(), names))};
  }
}

void write_site(Json& object, const Site& site) {
  object["site"] = site.known() ? Json(to_string(site)) : Json();
  if (*site.origin != '\0') object["origin"] = site.origin;
  if (*site.frames != '\0') object["frames"] = site.frames;
}

Site read_site(const Json& object) {
  std::string place;
  std::string origin;
  std::string frames;
  read_if_present(object, "site", place);
  read_if_present(object, "origin", origin);
  read_if_present(object, "frames", frames);
  Site site = Site::unknown().via(intern(origin));
  site.frames = intern(frames);
  if (const auto colon = place.rfind(':'); colon != std::string::npos) {
    std::from_chars(place.data() + colon + 1, place.data() + place.size(), site.line);
    site.file = intern(std::string_view{place}.substr(0, colon));
  }
  return site;
}

void write_call(Json& object, const Call& call) {
  if (call.sequence != 0) object["sequence"] = call.sequence;
  object["op"] = name_of(call.op);
  write_site(object, call.site);
  const bool moves_data = call.op < Op::barrier || is_point_to_point(call.op);
  if (moves_data || call.count != 0 || call.dtype != Call{}.dtype) {
    object["count"] = call.count == any_count ? Json() : Json(call.count);
    object["dtype"] = name_of(call.dtype);
  }
  if (call.reduction != Reduction::none) object["reduction"] = name_of(call.reduction);
  if (call.peer != no_rank) object[has_root(call.op) ? "root" : "peer"] = call.peer;
  if (call.tag != 0) object["tag"] = call.tag;
  if (call.device != host_device) object["device"] = call.device;
  if (call.communicator != 0) object["communicator"] = call.communicator;
}

Call read_call(const Json& object) {
  Call call;
  read(object, "op", call.op);
  call.site = read_site(object);
  if (object.contains("count")) call.count = any_count;
  read_if_present(object, "sequence", call.sequence);
  read_if_present(object, "count", call.count);
  read_if_present(object, "dtype", call.dtype);
  read_if_present(object, "reduction", call.reduction);
  read_if_present(object, has_root(call.op) ? "root" : "peer", call.peer);
  read_if_present(object, "tag", call.tag);
  read_if_present(object, "device", call.device);
  read_if_present(object, "communicator", call.communicator);
  return call;
}

RankSet read_ranks(const Json& object, const char* key) {
  const auto ranks = RankSet::parse(convert<std::string>(required(object, key), key));
  if (!ranks || ranks->empty()) throw BadInput{fmt::format("'{}' must be a list such as \"0-3,7\"", key)};
  return *ranks;
}

}  // namespace json_fields
}  // namespace hangfuzz
