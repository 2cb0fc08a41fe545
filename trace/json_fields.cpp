#include "hangfuzz/trace/json_fields.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "hangfuzz/trace/matching.hpp"
#include "hangfuzz/trace/suggest.hpp"

namespace hangfuzz::json_fields {

std::string quoted_key(std::string_view key) {
  constexpr std::size_t most_shown = 100;
  return fmt::format("'{}{}'", key.substr(0, most_shown), key.size() > most_shown ? "..." : "");
}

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
  if (*site.library != '\0') object["library_site"] = site.library;
}

Site read_site(const Json& object) {
  std::string place;
  std::string origin;
  std::string frames;
  std::string library;
  read_if_present(object, "site", place);
  read_if_present(object, "origin", origin);
  read_if_present(object, "frames", frames);
  read_if_present(object, "library_site", library);
  Site site = Site::unknown().via(intern(origin));
  site.frames = intern(frames);
  site.library = intern(library);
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
  if (moves_data(call.op) || call.count != 0 || call.dtype != Call{}.dtype) {
    object["count"] = call.count == any_count ? Json() : Json(call.count);
    object["dtype"] = name_of(call.dtype);
  }
  if (call.reduction != Reduction::none) object["reduction"] = name_of(call.reduction);
  if (call.peer != no_rank) object[has_root(call.op) ? "root" : "peer"] = call.peer;
  if (call.listed) object["listed"] = true;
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
  read_if_present(object, "listed", call.listed);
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

}  // namespace hangfuzz::json_fields
