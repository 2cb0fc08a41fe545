// Public: ranks laid out on a grid, with a group along each dimension, as init_device_mesh makes it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz {

class DeviceMesh {
 public:
  // A dimension of this size takes what the others leave.
  static constexpr int rest = -1;
  struct Dimension {
    std::string name;
    int size;
  };

  // Every rank calls it. Neighbouring ranks differ in the last dimension.
  DeviceMesh(Rank& rank, std::vector<Dimension> dimensions, Site site = {});

  // The ranks that differ from this one in that dimension alone.
  [[nodiscard]] const Group& group(std::string_view name, Site site = {}) const;

 private:
  std::vector<std::string> names_;
  std::vector<Group> groups_;
};

}  // namespace hangfuzz
