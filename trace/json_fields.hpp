// Not public: what the JSON writers and readers of this folder share.
#pragma once

#include <fmt/core.h>

#include <initializer_list>
#include <nlohmann/json.hpp>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/json.hpp"

namespace hangfuzz::json_fields {

// For an error message: in quotes, and cut short if it is long.
std::string quoted_key(std::string_view key);

// Throws BadInput that names the key, unlike Json::at.
const Json& required(const Json& object, const char* key);
void refuse_unknown_keys(const Json& object, std::initializer_list<const char*> known);

template <class T>
T convert(const Json& value, const char* key) {
  if constexpr (std::is_enum_v<T>) {
    const auto parsed = from_name<T>(convert<std::string>(value, key));
    if (!parsed) throw BadInput{fmt::format("'{}' cannot be {}", key, to_text(value, -1))};
    return *parsed;
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    const bool fits = value.is_number_unsigned()  ? std::in_range<T>(value.get<std::uint64_t>())
                      : value.is_number_integer() ? std::in_range<T>(value.get<std::int64_t>())
                                                  : false;
    if (!fits) throw BadInput{fmt::format("'{}' must be a whole number in range", key)};
    return value.get<T>();
  } else {
    try {
      return value.get<T>();
    } catch (const Json::type_error&) {
      throw BadInput{fmt::format("'{}' holds a value of the wrong type", key)};
    }
  }
}

template <class T>
void read(const Json& object, const char* key, T& field) {
  field = convert<T>(required(object, key), key);
}

// Leaves the field as it is if the key is missing or null.
template <class T>
void read_if_present(const Json& object, const char* key, T& field) {
  const auto found = object.find(key);
  if (found != object.end() && !found->is_null()) field = convert<T>(*found, key);
}

void write_site(Json& object, const Site& site);
Site read_site(const Json& object);
// All but the group, which traces give by number and findings by name.
void write_call(Json& object, const Call& call);
Call read_call(const Json& object);
RankSet read_ranks(const Json& object, const char* key);

}  // namespace hangfuzz::json_fields
