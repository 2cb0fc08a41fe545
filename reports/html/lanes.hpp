#pragma once

#include <cstddef>
#include <string>

#include "hangfuzz/reports/html/markup.hpp"
#include "hangfuzz/reports/timeline.hpp"

namespace hangfuzz::reports::html {

// The timeline as a table in which time runs down: a column for each lane, and a row for each pairing.
// It draws about `max_cells` cells at most, the marked rows and the latest ones.
std::string lanes_table(const Timeline& timeline, const std::vector<Wait>& waits, std::size_t max_cells,
                        Snippets& snippets);

}  // namespace hangfuzz::reports::html
