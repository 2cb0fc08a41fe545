// The pieces of the page that its sections share.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "hangfuzz/reports/sources.hpp"

namespace hangfuzz::reports::html {

// <name attributes>text</name>. The text is escaped; the attributes are ours.
std::string tag(std::string_view name, std::string_view text, std::string_view attributes = {});

// The source behind the page's buttons. Each site is held once, however often it is shown.
class Snippets {
 public:
  // A button that opens the site's source, around `markup`. Without a site, a plain element.
  std::string button(const Site& site, std::string_view markup, std::string_view classes);
  // "train.py:38" as such a button, after its line in a library if it has one; empty for an unknown site.
  std::string link(const Site& site);
  // The lines around the site, and the branches and loops that lead to it. Empty if the file is not there.
  std::string listing(const Site& site);
  // What the buttons open. It goes at the end of the page.
  [[nodiscard]] const std::string& templates() const { return templates_; }

 private:
  Sources sources_;
  std::map<std::tuple<std::string_view, std::uint32_t, std::string_view, std::string_view>, std::size_t>
      numbers_;
  std::string templates_;
};

}  // namespace hangfuzz::reports::html
