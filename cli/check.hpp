#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/loop/loop.hpp"

namespace hangfuzz {

// Public: what EXPECT_NO_FINDING may be told. Name the fields in this order. The rest is as the loop
// declares.
struct CheckOptions {
  std::optional<Backend> backend{};
  std::vector<int> ranks{};
  std::uint64_t runs = 0;
  std::uint64_t seed = 1;
  Parameters parameters{};
  bool sandbox = true;  // Without it the loop's runs change the real files, and see each other's.
};

namespace detail {

// Fuzzes a loop. Empty if the verdict is `ok`, and otherwise the report.
std::optional<std::string> check(std::string_view name, const CheckOptions& options);
std::optional<std::string> check(std::function<void(Rank&)> body, const CheckOptions& options);

}  // namespace detail
}  // namespace hangfuzz
