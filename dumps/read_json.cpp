#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "hangfuzz/dumps/tree.hpp"

namespace hangfuzz::dumps {
namespace {

// The events of nlohmann's SAX interface.
struct Handler {
  TreeBuilder builder{};
  std::size_t error_at = 0;

  bool push(Node node) {
    builder.push(node);
    return true;
  }
  bool start(Node::Kind container) {
    builder.push(builder.tree.make(container));
    builder.open();
    return true;
  }

  bool null() { return push({}); }
  bool boolean(bool value) { return number_integer(value ? 1 : 0); }
  bool number_integer(std::int64_t value) { return push({.kind = Node::Kind::integer, .number = value}); }
  bool number_unsigned(std::uint64_t value) { return number_integer(static_cast<std::int64_t>(value)); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return null(); }
  bool binary(const nlohmann::json::binary_t& /*value*/) { return null(); }
  bool key(const std::string& text) { return string(text); }
  bool string(const std::string& text) {
    const auto offset = std::ssize(builder.tree.bytes);
    builder.tree.bytes += text;
    return push(
        {.kind = Node::Kind::text, .size = static_cast<std::uint32_t>(text.size()), .number = offset});
  }
  bool start_object(std::size_t /*size*/) { return start(Node::Kind::dict); }
  bool start_array(std::size_t /*size*/) { return start(Node::Kind::list); }
  bool end_object() { return end_array(); }
  bool end_array() {
    builder.close();
    return true;
  }
  bool parse_error(std::size_t position, const std::string& /*token*/, const std::exception& /*error*/) {
    error_at = position;
    return false;
  }
};

}  // namespace

Tree read_json(std::string_view text) {
  // A node that died while writing can leave a file that ends in zeros.
  text = text.substr(0, text.find_last_not_of(std::string_view{"\0\r\n", 3}) + 1);
  Handler handler;
  handler.builder.tree.bytes.reserve(text.size());
  const bool whole = nlohmann::json::sax_parse(text, &handler);
  if (!whole && handler.error_at < text.size()) {
    throw NotADump{fmt::format("it is not valid JSON at byte {}", handler.error_at)};
  }
  return std::move(handler.builder).finish(!whole);
}

}  // namespace hangfuzz::dumps
