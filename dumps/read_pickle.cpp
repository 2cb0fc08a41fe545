#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/dumps/opcodes.hpp"
#include "hangfuzz/dumps/tree.hpp"

namespace hangfuzz::dumps {
namespace {

class Unpickler {
 public:
  explicit Unpickler(std::string bytes) {
    builder_.tree.bytes = std::move(bytes);
    input_ = builder_.tree.bytes;
  }

  Tree run() && {
    bool stopped = false;
    try {
      while (!stopped) stopped = !step(static_cast<Opcode>(unsigned_of(1)));
    } catch (const EndOfInput&) {
      stopped = false;
    }
    return std::move(builder_).finish(!stopped);
  }

 private:
  struct EndOfInput : std::exception {};

  std::size_t skip(std::size_t bytes) {
    if (bytes > input_.size() - at_) throw EndOfInput{};
    at_ += bytes;
    return at_ - bytes;
  }

  std::uint64_t unsigned_of(std::size_t bytes) {
    const std::size_t start = skip(bytes);
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < bytes; ++i) {
      value |= std::uint64_t{static_cast<unsigned char>(input_[start + i])} << (8 * i);
    }
    return value;
  }

  void push_integer(std::int64_t value) { builder_.push({.kind = Node::Kind::integer, .number = value}); }

  void push_signed(std::size_t bytes) {
    if (bytes == 0) {
      push_integer(0);
    } else if (bytes <= sizeof(std::int64_t)) {
      const std::size_t unused = 64 - (8 * bytes);
      push_integer(static_cast<std::int64_t>(unsigned_of(bytes) << unused) >> unused);
    } else {
      push_other(bytes);
    }
  }

  void push_other(std::size_t bytes) {
    skip(bytes);
    builder_.push({});
  }

  void push_text(std::size_t size_bytes) {
    const auto size = static_cast<std::uint32_t>(unsigned_of(size_bytes));
    builder_.push({.kind = Node::Kind::text, .size = size, .number = static_cast<std::int64_t>(skip(size))});
  }

  // Picklers number their memo in order, so a larger number is damage.
  void remember(std::size_t slot) {
    if (slot > std::min(at_, max_values)) throw NotADump{"it is a damaged pickle"};
    if (slot >= memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = builder_.top();
  }

  void recall(std::size_t slot) {
    if (slot >= memo_.size()) throw NotADump{"it is a damaged pickle"};
    builder_.push(memo_[slot]);
  }

  // False at the end.
  bool step(Opcode opcode) {
    switch (opcode) {
        // clang-format off
      case Opcode::stop:             return false;
      case Opcode::proto:            skip(1); break;
      case Opcode::frame:            skip(8); break;
      case Opcode::mark:             builder_.open(); break;
      case Opcode::none:             push_other(0); break;
      case Opcode::binfloat:         push_other(8); break;
      case Opcode::newtrue:          push_integer(1); break;
      case Opcode::newfalse:         push_integer(0); break;
      case Opcode::binint1:          push_integer(static_cast<std::int64_t>(unsigned_of(1))); break;
      case Opcode::binint2:          push_integer(static_cast<std::int64_t>(unsigned_of(2))); break;
      case Opcode::binint:           push_signed(4); break;
      case Opcode::long1:            push_signed(unsigned_of(1)); break;
      case Opcode::binbytes:
      case Opcode::binunicode:       push_text(4); break;
      case Opcode::short_binbytes:
      case Opcode::short_binunicode: push_text(1); break;
      case Opcode::empty_tuple:
      case Opcode::empty_list:       builder_.push(builder_.tree.make(Node::Kind::list)); break;
      case Opcode::empty_dict:       builder_.push(builder_.tree.make(Node::Kind::dict)); break;
      case Opcode::append:           builder_.close_last(1); break;
      case Opcode::setitem:          builder_.close_last(2); break;
      case Opcode::appends:
      case Opcode::setitems:         builder_.close(); break;
      case Opcode::tuple:            builder_.gather(); break;
      case Opcode::tuple1:           builder_.gather_last(1); break;
      case Opcode::tuple2:           builder_.gather_last(2); break;
      case Opcode::tuple3:           builder_.gather_last(3); break;
      case Opcode::binput:           remember(unsigned_of(1)); break;
      case Opcode::long_binput:      remember(unsigned_of(4)); break;
      case Opcode::memoize:          remember(memo_.size()); break;
      case Opcode::binget:           recall(unsigned_of(1)); break;
      case Opcode::long_binget:      recall(unsigned_of(4)); break;
      // clang-format on
      default:
        end_at_unknown(opcode);
    }
    return true;
  }

  [[noreturn]] void end_at_unknown(Opcode opcode) const {
    // A node that died while writing can leave a file that ends in zeros.
    if (input_.find_first_not_of('\0', at_ - 1) == std::string_view::npos) throw EndOfInput{};
    throw NotADump{
        fmt::format("it is a pickle that holds more than plain data (opcode 0x{:02x} at byte {}); "
                    "nothing in it was run",
                    static_cast<unsigned>(opcode), at_ - 1)};
  }

  TreeBuilder builder_;
  std::string_view input_;
  std::size_t at_ = 0;
  std::vector<Node> memo_;
};

}  // namespace

Tree read_pickle(std::string bytes) { return Unpickler{std::move(bytes)}.run(); }

}  // namespace hangfuzz::dumps
