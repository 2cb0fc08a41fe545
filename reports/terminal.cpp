#include "hangfuzz/reports/terminal.hpp"

#include <algorithm>
#include <array>

#include "hangfuzz/reports/escape.hpp"

namespace hangfuzz::reports {

Span::Span(std::string_view words, Ink colour) : text(printable(words)), ink(colour) {}

void Terminal::line(const Row& spans) {
  constexpr std::array codes{"",           "\x1b[1m",    "\x1b[2m",   "\x1b[1;31m",
                             "\x1b[1;33m", "\x1b[1;32m", "\x1b[1;34m"};
  for (const Span& span : spans) {
    const bool inked = color_ && span.ink != Ink::plain && !span.text.empty();
    if (inked) text_ += codes.at(static_cast<std::size_t>(span.ink));
    text_ += span.text;
    if (inked) text_ += "\x1b[0m";
  }
  while (text_.ends_with(' ')) text_.pop_back();
  text_ += '\n';
}

void Terminal::paragraph(const Span& lead, const Span& body) {
  const std::size_t margin = columns_of(lead.text);
  const std::size_t room = width - std::min(margin, width / 2);
  std::string_view rest = body.text;
  Span start = lead;
  while (rest.size() > room) {
    auto before = rest.rfind(' ', room);
    // An option stays on one line with its value.
    const auto option = rest.substr(0, before).rfind(" --");
    if (option != std::string_view::npos && rest.find(' ', option + 1) == before) before = option;
    const auto cut = before == std::string_view::npos ? rest.find(' ') : before;
    if (cut == std::string_view::npos) break;
    line({start, {rest.substr(0, cut), body.ink}});
    rest.remove_prefix(cut + 1);
    start = Span{std::string(margin, ' ')};
  }
  line({start, {rest, body.ink}});
}

void Terminal::table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell may run on under the columns that follow.
    for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], columns_of(row[i].text));
  }
  for (const Row& row : rows) {
    Row spans{{"  "}};
    for (std::size_t i = 0; i < row.size(); ++i) {
      spans.push_back(row[i]);
      if (i + 1 < row.size() && widths[i] > 0) {
        spans.emplace_back(std::string(widths[i] + 2 - columns_of(row[i].text), ' '));
      }
    }
    line(spans);
  }
}

}  // namespace hangfuzz::reports
