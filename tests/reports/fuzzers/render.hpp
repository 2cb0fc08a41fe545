#pragma once

#include <cstdlib>
#include <span>

#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/report.hpp"
#include "hangfuzz/reports/text.hpp"

namespace hangfuzz::testing {

// Whatever was accepted must render in every form, as text, and be read back once saved.
inline void render_all(std::span<const reports::Report> all) {
  const auto check = [](const std::string& text) {
    if (printable(text, Newlines::keep) != text) std::abort();
  };
  for (const reports::Report& report : all) {
    for (const bool coverage : {false, true})
      check(reports::to_text(report.result, {.frames = true, .coverage = coverage}));
  }
  for (const auto render :
       {reports::to_html, reports::to_junit, reports::to_sarif, reports::to_github, reports::to_perfetto}) {
    check(render(all));
  }
  reports::from_saved(reports::to_saved(all));
}

}  // namespace hangfuzz::testing
