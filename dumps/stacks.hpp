#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "hangfuzz/trace/site.hpp"

namespace hangfuzz::dumps {

struct Frame {
  std::string_view function{};
  std::string_view file{};
  std::uint32_t line = 0;
};

// The innermost line of the user's own code in a Python stack (innermost frame first), with the library
// frames beneath it and the library step that they show.
Site site_of(std::span<const Frame> stack);

}  // namespace hangfuzz::dumps
