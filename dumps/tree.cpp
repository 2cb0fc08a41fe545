#include "hangfuzz/dumps/tree.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/trace/limits.hpp"

namespace hangfuzz::dumps {
namespace {

[[noreturn]] void refuse_damage() { throw NotADump{"it is damaged: its lists and dicts do not nest"}; }

void check_size(std::size_t values) {
  if (values > max_values)
    throw NotADump{fmt::format("it holds more values than the limit of {}", max_values)};
}

bool is_container(Node node) { return node.kind == Node::Kind::list || node.kind == Node::Kind::dict; }

}  // namespace

Node Tree::make(Node::Kind container) {
  check_size(extents_.size());
  extents_.emplace_back();
  return {.kind = container, .number = std::ssize(extents_) - 1};
}

void Tree::append(Node container, std::span<const Node> children) {
  Extent& extent = extents_[static_cast<std::size_t>(container.number)];
  const std::size_t needed = extent.size + children.size();
  if (needed > extent.capacity) {
    const std::size_t capacity = extent.size + needed;  // Exact at first; then it at least doubles.
    const std::size_t begin = pool_.size();
    check_size(begin + capacity);
    pool_.resize(begin + capacity);
    std::copy_n(pool_.data() + extent.begin, extent.size, pool_.data() + begin);
    extent.begin = static_cast<std::uint32_t>(begin);
    extent.capacity = static_cast<std::uint32_t>(capacity);
  }
  std::ranges::copy(children, pool_.data() + extent.begin + extent.size);
  extent.size = static_cast<std::uint32_t>(needed);
}

Node Tree::find(Node dict, std::string_view key) const {
  const auto items = children(dict, Node::Kind::dict);
  for (std::size_t at = 0; at + 1 < items.size(); at += 2) {
    if (text(items[at]) == key) return items[at + 1];
  }
  return {};
}

void TreeBuilder::push(Node node) {
  check_size(stack_.size());
  stack_.push_back(node);
}

Node TreeBuilder::top() const { return stack_[start_of_last(1)]; }

void TreeBuilder::open() {
  if (std::ssize(marks_) >= limits::json_nesting) {
    throw NotADump{fmt::format("it is nested deeper than the limit of {}", limits::json_nesting)};
  }
  marks_.push_back(stack_.size());
}

std::size_t TreeBuilder::take_mark() {
  if (marks_.empty()) refuse_damage();
  const std::size_t mark = marks_.back();
  marks_.pop_back();
  return mark;
}

std::size_t TreeBuilder::start_of_last(std::size_t count) const {
  if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) refuse_damage();
  return stack_.size() - count;
}

void TreeBuilder::move_down(std::size_t from) {
  if (from == 0 || !is_container(stack_[from - 1])) refuse_damage();
  auto children = std::span{stack_}.subspan(from);
  // A key whose value was cut off.
  if (stack_[from - 1].kind == Node::Kind::dict) children = children.first(children.size() / 2 * 2);
  tree.append(stack_[from - 1], children);
  stack_.resize(from);
}

void TreeBuilder::gather_from(std::size_t from) {
  const Node list = tree.make(Node::Kind::list);
  tree.append(list, std::span{stack_}.subspan(from));
  stack_.resize(from);
  push(list);
}

void TreeBuilder::close_last(std::size_t count) { move_down(start_of_last(count)); }

void TreeBuilder::gather_last(std::size_t count) { gather_from(start_of_last(count)); }

Tree TreeBuilder::finish(bool cut_short) && {
  if (!cut_short && (!marks_.empty() || stack_.size() != 1)) refuse_damage();
  while (!marks_.empty()) {
    const std::size_t mark = take_mark();
    if (mark > 0 && is_container(stack_[mark - 1])) move_down(mark);
  }
  if (!stack_.empty()) tree.root = stack_.front();
  tree.cut_short = cut_short;
  return std::move(tree);
}

}  // namespace hangfuzz::dumps
