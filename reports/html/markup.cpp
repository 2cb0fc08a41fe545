#include "hangfuzz/reports/html/markup.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/wording.hpp"

namespace hangfuzz::reports::html {
namespace {

// Past this, further sites are named but not quoted, which bounds the page.
constexpr std::size_t max_template_bytes = 500'000;
constexpr std::size_t max_frames_columns = 4000;

}  // namespace

std::string tag(std::string_view name, std::string_view text, std::string_view attributes) {
  return fmt::format("<{0}{1}{2}>{3}</{0}>", name, attributes.empty() ? "" : " ", attributes,
                     escape_markup(text));
}

std::string Snippets::listing(const Site& site) {
  std::map<std::uint32_t, std::string> lines;
  for (const auto& found : {sources_.around(site), sources_.enclosing(site)}) {
    for (const SourceLine& line : found) lines[line.number] = line.text;
  }
  if (sources_.line(site).empty()) return {};
  std::size_t common = std::string::npos;
  for (const auto& [number, text] : lines) {
    if (indentation_of(text) < text.size()) common = std::min(common, indentation_of(text));
  }
  std::string markup;
  std::uint32_t previous = lines.begin()->first;
  for (const auto& [number, text] : lines) {
    if (number > previous + 1) markup += "<span><i>&#8942;</i></span>";
    markup += fmt::format("<{0}><i>{1}</i>{2}</{0}>", number == site.line ? "mark" : "span", number,
                          escape_markup(text.substr(std::min(common, text.size()))));
    previous = number;
  }
  return fmt::format(R"(<pre class="code" tabindex="0">{}</pre>)", markup);
}

std::string Snippets::button(const Site& site, std::string_view markup, std::string_view classes) {
  auto number = numbers_.find({site.file, site.line, site.origin, site.frames});
  if (number == numbers_.end() && site.known() && templates_.size() < max_template_bytes) {
    number =
        numbers_.emplace(std::tuple{site.file, site.line, site.origin, site.frames}, numbers_.size()).first;
    const std::string code = listing(site);
    const auto why = reason_for(site);
    templates_ +=
        fmt::format(R"(<template id="s{}">{}{}{}{}</template>)", number->second, tag("h2", to_string(site)),
                    why.empty() ? "" : tag("p", why),
                    code.empty() ? tag("p", "This file was not at hand when the page was made.") : code,
                    *site.frames == '\0'
                        ? ""
                        : tag("h3", "Library frames beneath it") +
                              tag("pre", shorten(printable(site.frames, Newlines::keep), max_frames_columns),
                                  R"(tabindex="0")"));
  }
  if (number == numbers_.end()) return fmt::format(R"(<span class="{}">{}</span>)", classes, markup);
  return fmt::format(R"(<button class="{}" data-s="{}">{}</button>)", classes, number->second, markup);
}

std::string Snippets::link(const Site& site) {
  const std::string library = *site.library == '\0' ? "" : tag("span", site.library, R"(class="site")");
  return join({library, site.known() ? button(site, escape_markup(to_string(site)), "site") : ""}, " via ");
}

}  // namespace hangfuzz::reports::html
