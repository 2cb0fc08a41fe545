#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hangfuzz/loop/buffer.hpp"

namespace hangfuzz {

// Public: one trainable tensor of a model.
struct Parameter {
  std::string name{};
  Buffer value{};
  Buffer gradient{};                  // Of the same count, dtype and device.
  std::vector<std::int64_t> shape{};  // Empty means one dimension.
};

// Public: whether a forward records what backward needs.
enum class Grad : std::uint8_t { enabled, disabled };

}  // namespace hangfuzz
