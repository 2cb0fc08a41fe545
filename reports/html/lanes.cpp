#include "hangfuzz/reports/html/lanes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/fold.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::reports::html {
namespace {

using Row = std::vector<const Cell*>;

constexpr std::size_t max_label_columns = 80;

Mark mark_of(const Row& row) {
  Mark mark = Mark::none;
  for (const Cell* cell : row) mark = std::max(mark, cell == nullptr ? Mark::none : cell->mark);
  return mark;
}

std::vector<std::uint64_t> signatures_of(const std::vector<Row>& rows) {
  std::vector<std::uint64_t> signatures;
  for (const Row& row : rows) {
    // A marked row is like no other.
    std::uint64_t signature = mix(0, mark_of(row) == Mark::none ? 0 : signatures.size() + 1);
    for (const Cell* cell : row) {
      signature =
          mix(signature, cell == nullptr ? 0 : (2 * std::uint64_t{cell->call}) + (cell->finished ? 1 : 2));
    }
    signatures.push_back(signature);
  }
  return signatures;
}

bool alike(const Cell* left, const Cell* right) {
  if (left == nullptr || right == nullptr) return left == right;
  return left->call == right->call && left->finished == right->finished && left->mark == right->mark;
}

std::string short_site(const Site& site) {
  const std::string place = to_string(site);
  return place.substr(place.rfind('/') + 1);
}

class LanesWriter {
 public:
  LanesWriter(const Timeline& timeline, const std::vector<Wait>& waits, Snippets& snippets)
      : timeline_(timeline), waits_(waits), snippets_(snippets), rows_(rows_of(timeline)) {}

  std::string write(std::size_t max_cells) {
    std::string head;
    for (const Lane& lane : timeline_.lanes) {
      head += fmt::format(
          R"(<th scope="col">{}{}</th>)", escape_markup(phrase(lane.ranks)),
          lane.ranks.size() == 1
              ? ""
              : tag("small", fmt::format("{}, drawn as rank {}",
                                         counted(static_cast<std::uint64_t>(lane.ranks.size()), "rank"),
                                         lane.ranks.first())));
    }
    write_counts(&Lane::earlier, "earlier call");
    write_lines(std::max<std::size_t>(max_cells / timeline_.lanes.size(), 1));
    write_counts(&Lane::later, "later call");
    body_ += R"(<tr class="end"><th scope="row">ends up</th>)";
    for (const Lane& lane : timeline_.lanes) body_ += "<td>" + box(lane.ending, "call", "") + "</td>";
    return fmt::format(
        R"(<div class="scroll"><table class="lanes" style="--lanes:{}"><thead><tr><th scope="col">call</th>{}</tr></thead>)"
        "<tbody>{}</tr></tbody></table></div>{}",
        timeline_.lanes.size(), head, body_, caption());
  }

 private:
  [[nodiscard]] std::string caption() const {
    std::string text =
        "Time runs down. Calls in one row were paired with each other; a dashed one never finished.";
    if (!timeline_.exact) text += " The ranks of a lane end alike, but their earlier calls may differ.";
    if (!timeline_.hidden.empty()) text += " Not drawn: " + phrase(timeline_.hidden) + ".";
    return tag("p", text, R"(class="faint")");
  }

  void write_counts(std::uint64_t Lane::* count, std::string_view noun) {
    if (std::ranges::all_of(timeline_.lanes, [&](const Lane& lane) { return lane.*count == 0; })) return;
    body_ += R"(<tr class="gap"><td></td>)";
    for (const Lane& lane : timeline_.lanes)
      body_ += tag("td", lane.*count == 0 ? "" : counted(lane.*count, noun));
    body_ += "</tr>";
  }

  // The marked lines with a little before each, then the latest.
  [[nodiscard]] std::vector<bool> choose(const std::vector<FoldedLine>& lines, std::size_t most) const {
    constexpr std::size_t context = 3;
    std::vector<bool> chosen(lines.size());
    std::size_t count = 0;
    const auto take = [&](std::size_t at) {
      if (!chosen[at]) ++count;
      chosen[at] = true;
    };
    for (std::size_t at = 0; at < lines.size() && count < most; ++at) {
      if (mark_of(rows_[lines[at].row]) == Mark::none) continue;
      for (std::size_t near = at - std::min(at, context); near <= at; ++near) take(near);
    }
    for (std::size_t at = lines.size(); at > 0 && count < most; --at) take(at - 1);
    return chosen;
  }

  void write_lines(std::size_t most) {
    const auto lines = fold(signatures_of(rows_));
    const auto chosen = choose(lines, most);
    const std::size_t width = timeline_.lanes.size();
    for (std::size_t at = 0; at < lines.size(); ++at) {
      if (!chosen[at]) {
        if (at == 0 || chosen[at - 1])
          body_ +=
              fmt::format(R"(<tr class="gap"><td></td><td colspan="{}">calls left out</td></tr>)", width);
      } else if (lines[at].repeats == 0) {
        write_row(rows_[lines[at].row], lines[at].depth);
      } else {
        body_ += fmt::format(
            R"(<tr class="fold"><td style="--depth:{}"></td><td colspan="{}">&#8635; {} times</td></tr>)",
            lines[at].depth + 1, width, with_commas(lines[at].repeats));
      }
    }
  }

  std::string box(const RankCall& call, std::string_view classes, std::string_view remark) {
    const auto small = [](std::string_view name, std::string_view text) {
      return text.empty() ? "" : " " + tag(name, shorten(printable(text), max_label_columns));
    };
    return snippets_.button(
        call.call.site,
        small("span", describe(call)) + small("small", short_site(call.call.site)) + small("em", remark),
        classes);
  }

  [[nodiscard]] std::string remark_on(const Cell& cell, const Lane& lane) const {
    if (cell.mark == Mark::none) return {};
    const Call& call = timeline_.calls[cell.call].call;
    const auto wait = std::ranges::find_if(waits_, [&](const Wait& edge) {
      return edge.waiting.ranks.contains(lane.ranks.first()) && edge.waiting.call.op == call.op &&
             same_line(edge.waiting.call.site, call.site);
    });
    return wait == waits_.end() ? "" : "waits for " + phrase(wait->awaited);
  }

  void write_row(const Row& row, std::size_t depth) {
    constexpr std::array mark_classes{"", "wait", "slip", "cause"};
    const auto present = [](const Cell* cell) { return cell != nullptr; };
    const auto begin = std::ranges::find_if(row, present);
    const auto end = std::find_if(row.rbegin(), row.rend(), present).base();
    const std::string_view row_class = mark_classes.at(static_cast<std::size_t>(mark_of(row)));
    const std::uint64_t sequence = (*begin)->sequence;
    body_ += fmt::format(R"(<tr class="{}"><th scope="row" style="--depth:{}">{}{}</th>)", row_class, depth,
                         sequence == 0 ? "" : fmt::format("#{}", sequence),
                         row_class.empty() ? "" : " " + tag("b", row_class));
    for (auto cell = row.begin(); cell != row.end();) {
      const auto next =
          std::find_if(cell, row.end(), [&](const Cell* other) { return !alike(*cell, other); });
      const bool left = cell > begin && cell < end;
      const bool right = next > begin && next < end;
      body_ += fmt::format(
          R"(<td colspan="{}"{}>)", next - cell,
          left || right ? fmt::format(R"( class="{}{}")", left ? "l" : "", right ? "r" : "") : "");
      if (*cell != nullptr) {
        const std::string classes =
            fmt::format("call {}{}", mark_classes.at(static_cast<std::size_t>((*cell)->mark)),
                        (*cell)->finished ? "" : " open");
        body_ += box(timeline_.calls[(*cell)->call], classes,
                     remark_on(**cell, timeline_.lanes[cell - row.begin()]));
      }
      body_ += "</td>";
      cell = next;
    }
    body_ += "</tr>\n";
  }

  const Timeline& timeline_;
  const std::vector<Wait>& waits_;
  Snippets& snippets_;
  std::vector<Row> rows_;
  std::string body_;
};

}  // namespace

std::string lanes_table(const Timeline& timeline, const std::vector<Wait>& waits, std::size_t max_cells,
                        Snippets& snippets) {
  return LanesWriter{timeline, waits, snippets}.write(max_cells);
}

}  // namespace hangfuzz::reports::html
