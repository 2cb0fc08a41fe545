#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "hangfuzz/loop/driver.hpp"

namespace hangfuzz {

// Public: keys and values that all ranks see, like PyTorch's store or files in a shared folder. Ranks race on
// it, so each access is a point at which the search may let the other ranks go first.
class Store {
 public:
  explicit Store(detail::Driver& driver) : driver_(&driver) {}

  void set(std::string_view key, std::string_view value, Site site = {}) const;
  // Blocks until the key is set.
  std::string get(std::string_view key, Site site = {}) const;  // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] bool contains(std::string_view key, Site site = {}) const;
  // Adds to a counter that starts at 0, and returns the sum.
  std::int64_t add(std::string_view key, std::int64_t amount,
                   Site site = {}) const;  // NOLINT(modernize-use-nodiscard)

 private:
  detail::Driver* driver_;
};

}  // namespace hangfuzz
