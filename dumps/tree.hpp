// Plain data, as pickle and JSON both hold it, in a few flat arrays. A dump is read into this and not into a
// JSON library's document, because that is several times faster and keeps what a cut file still holds.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::dumps {

// The file is something else. In a folder it is skipped; named by itself, it is refused.
class NotADump : public BadInput {
 public:
  using BadInput::BadInput;
};

inline constexpr std::size_t max_values = std::size_t{1} << 25U;

struct Node {
  enum class Kind : std::uint8_t { other, integer, text, list, dict };

  Kind kind = Kind::other;  // Booleans are integers, and tuples are lists. No field that we read is a float.
  std::uint32_t size = 0;   // Of a text.
  std::int64_t number = 0;  // An integer, the offset of a text, or the number of a list or dict.
};

class Tree {
 public:
  Node root{};
  bool cut_short = false;  // The input ended early, and what was open has been closed.
  std::string bytes{};     // What texts point into.

  Node make(Node::Kind container);
  // A dict takes keys and values in turn.
  void append(Node container, std::span<const Node> children);

  // Each is empty for a node of another kind.
  [[nodiscard]] std::string_view text(Node node) const {
    if (node.kind != Node::Kind::text) return {};
    return {bytes.data() + node.number, node.size};
  }
  [[nodiscard]] std::span<const Node> children(Node node, Node::Kind kind = Node::Kind::list) const {
    if (node.kind != kind) return {};
    const Extent& extent = extents_[static_cast<std::size_t>(node.number)];
    return std::span{pool_}.subspan(extent.begin, extent.size);
  }
  [[nodiscard]] Node find(Node dict, std::string_view key) const;

 private:
  struct Extent {
    std::uint32_t begin = 0;
    std::uint32_t size = 0;
    std::uint32_t capacity = 0;
  };

  std::vector<Extent> extents_;
  std::vector<Node> pool_;
};

// The stack on which both parsers build a tree.
class TreeBuilder {
 public:
  Tree tree{};

  void push(Node node);
  [[nodiscard]] Node top() const;
  // What is pushed from here on belongs to the container that is now on top, or to a tuple.
  void open();
  // Moves what was pushed since open(), or else the last `count` nodes, into the container beneath them.
  void close() { move_down(take_mark()); }
  void close_last(std::size_t count);
  // Replaces those nodes with a list of them.
  void gather() { gather_from(take_mark()); }
  void gather_last(std::size_t count);
  Tree finish(bool cut_short) &&;

 private:
  std::size_t take_mark();
  [[nodiscard]] std::size_t start_of_last(std::size_t count) const;
  void move_down(std::size_t from);
  void gather_from(std::size_t from);

  std::vector<Node> stack_;
  std::vector<std::size_t> marks_;
};

// Both throw NotADump for what they cannot read. Nothing in a pickle is ever called or imported: the opcodes
// that could are not implemented.
Tree read_pickle(std::string bytes);
Tree read_json(std::string_view text);

}  // namespace hangfuzz::dumps
