// Lines, tables and paragraphs for a terminal. Every text is made printable here.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hangfuzz::reports {

enum class Ink : std::uint8_t { plain, strong, faint, error, warning, good, frame };

struct Span {
  // NOLINTNEXTLINE(google-explicit-constructor): lines are written as lists of texts.
  Span(std::string_view words, Ink colour = Ink::plain);

  std::string text;
  Ink ink;
};

using Row = std::vector<Span>;

class Terminal {
 public:
  static constexpr std::size_t width = 100;

  explicit Terminal(bool color) : color_(color) {}

  void line(const Row& spans = {});
  // `body` follows `lead`, and wraps under its own first word.
  void paragraph(const Span& lead, const Span& body);
  // Indented, with the columns aligned.
  void table(const std::vector<Row>& rows);
  [[nodiscard]] std::string take() { return std::exchange(text_, {}); }

 private:
  bool color_;
  std::string text_;
};

}  // namespace hangfuzz::reports
