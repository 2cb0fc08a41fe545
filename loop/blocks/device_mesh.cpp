#include "hangfuzz/loop/blocks/device_mesh.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/suggest.hpp"

namespace hangfuzz {
namespace {

void resolve_sizes(std::vector<DeviceMesh::Dimension>& dimensions, int world_size, const Site& site) {
  std::string shape;
  int left = world_size;
  bool fits = !dimensions.empty();
  DeviceMesh::Dimension* open = nullptr;
  for (DeviceMesh::Dimension& dimension : dimensions) {
    shape += fmt::format("{}{}={}", shape.empty() ? "" : ", ", dimension.name, dimension.size);
    if (dimension.size == DeviceMesh::rest && open == nullptr) {
      open = &dimension;
    } else if (dimension.size > 0 && left % dimension.size == 0) {
      left /= dimension.size;
    } else {
      fits = false;
    }
  }
  if (!fits || (open == nullptr && left != 1)) {
    throw RankError{fmt::format("DeviceMesh: {} ranks do not form a mesh of ({})", world_size, shape), site};
  }
  if (open != nullptr) open->size = left;
}

// PyTorch creates every group along the dimension on every rank. Only counting the others' keeps this linear.
Group group_along(Rank& rank, int size, int stride, const Site& site) {
  if (size == rank.world_size()) return rank.world();
  const int outer = rank.id() / (size * stride);
  const int inner = rank.id() % stride;
  std::vector<int> members(size);
  for (int index = 0; index < size; ++index) members[index] = (((outer * size) + index) * stride) + inner;

  const int before = (outer * stride) + inner;
  rank.skip_groups(before);
  const Group group = rank.new_group(std::move(members), {}, site);
  rank.skip_groups((rank.world_size() / size) - before - 1);
  return group;
}

}  // namespace

DeviceMesh::DeviceMesh(Rank& rank, std::vector<Dimension> dimensions, Site site) {
  resolve_sizes(dimensions, rank.world_size(), site);
  int stride = rank.world_size();
  for (Dimension& dimension : dimensions) {
    if (std::ranges::count(names_, dimension.name) != 0) {
      throw RankError{fmt::format("DeviceMesh: two dimensions are named '{}'", dimension.name), site};
    }
    stride /= dimension.size;
    groups_.push_back(group_along(rank, dimension.size, stride, site));
    names_.push_back(std::move(dimension.name));
  }
}

const Group& DeviceMesh::group(std::string_view name, Site site) const {
  const auto found = std::ranges::find(names_, name);
  if (found == names_.end()) {
    throw RankError{fmt::format("DeviceMesh: there is no dimension '{}'{}", name, did_you_mean(name, names_)),
                    site};
  }
  return groups_[found - names_.begin()];
}

}  // namespace hangfuzz
