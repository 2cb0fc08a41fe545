#include "hangfuzz/loop/blocks/objects.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {
namespace {

// A block that is made of object collectives keeps its own name on them.
Site attributed(const Site& site) {
  return *site.origin != '\0' ? site : site.via(origin::object_collective);
}

Buffer number(const Rank& rank, std::int64_t value, const Site& site) {
  return rank.buffer({static_cast<double>(value)}, DType::i64, {}, site);
}

Buffer padded(const Rank& rank, std::string_view object, std::int64_t width, const Site& site) {
  std::vector<std::uint8_t> bytes(object.begin(), object.end());
  bytes.resize(width);
  Buffer buffer = rank.zeros(width, DType::u8, {}, site);
  buffer.write(bytes, site);
  return buffer;
}

std::string text_of(const Buffer& buffer, const Site& site) {
  const std::vector<std::uint8_t> bytes = buffer.read<std::uint8_t>(site);
  return {bytes.begin(), bytes.end()};
}

struct Sizes {
  Buffer all;
  std::int64_t largest;
};

Sizes gather_sizes(const Rank& rank, const Group& group, std::string_view object, const Site& site) {
  const Buffer all =
      rank.zeros(detail::own_group(group, "an object collective", site).size(), DType::i64, {}, site);
  group.all_gather(all, number(rank, std::ssize(object), site), site);
  return {all, std::ranges::max(detail::read_gathered<std::int64_t>(all, site))};
}

std::vector<std::string> unpack(const Buffer& gathered, const Sizes& sizes, const Site& site) {
  const std::vector<std::int64_t> lengths = detail::read_gathered<std::int64_t>(sizes.all, site);
  const std::string bytes = text_of(gathered, site);
  std::vector<std::string> objects;
  objects.reserve(lengths.size());
  for (const std::int64_t length : lengths)
    objects.push_back(bytes.substr(objects.size() * sizes.largest, length));
  return objects;
}

}  // namespace

std::string broadcast_object(const Rank& rank, const Group& group, std::string_view object, int root,
                             Site site) {
  const Site here = attributed(site);
  const Buffer size = number(rank, std::ssize(object), here);
  if (rank.id() == root) {
    const Buffer bytes = padded(rank, object, std::ssize(object), here);
    group.broadcast(size, root, here);
    group.broadcast(bytes, root, here);
    return std::string{object};
  }
  group.broadcast(size, root, here);
  const Buffer bytes = rank.zeros(size.item<std::int64_t>(here), DType::u8, {}, here);
  group.broadcast(bytes, root, here);
  return text_of(bytes, here);
}

std::vector<std::string> all_gather_object(const Rank& rank, const Group& group, std::string_view object,
                                           Site site) {
  const Site here = attributed(site);
  const Sizes sizes = gather_sizes(rank, group, object, here);
  const Buffer gathered = rank.zeros(sizes.largest * group.size(), DType::u8, {}, here);
  group.all_gather(gathered, padded(rank, object, sizes.largest, here), here);
  return unpack(gathered, sizes, here);
}

std::vector<std::string> gather_object(const Rank& rank, const Group& group, std::string_view object,
                                       int root, Site site) {
  const Site here = attributed(site);
  const Sizes sizes = gather_sizes(rank, group, object, here);
  const bool is_root = rank.id() == root;
  const Buffer gathered = is_root ? rank.zeros(sizes.largest * group.size(), DType::u8, {}, here) : Buffer{};
  group.gather(gathered, padded(rank, object, sizes.largest, here), root, here);
  return is_root ? unpack(gathered, sizes, here) : std::vector<std::string>{};
}

std::string scatter_object(const Rank& rank, const Group& group, const std::vector<std::string>& objects,
                           int root, Site site) {
  const Site here = attributed(site);
  std::size_t largest = 0;
  Buffer all_bytes;
  Buffer all_sizes;
  if (rank.id() == root) {
    if (std::ssize(objects) != group.size()) {
      throw RankError{fmt::format("scatter_object: {} objects for {} ranks", objects.size(), group.size()),
                      site};
    }
    for (const std::string& object : objects) largest = std::max(largest, object.size());
    std::string joined;
    std::vector<double> sizes;
    for (const std::string& object : objects) {
      joined.append(object).append(largest - object.size(), '\0');
      sizes.push_back(static_cast<double>(object.size()));
    }
    all_bytes = padded(rank, joined, std::ssize(joined), here);
    all_sizes = rank.buffer(sizes, DType::i64, {}, here);
  }

  const Buffer size = number(rank, static_cast<std::int64_t>(largest), here);
  group.broadcast(size, root, here);
  const Buffer bytes = rank.zeros(size.item<std::int64_t>(here), DType::u8, {}, here);
  group.scatter(bytes, all_bytes, root, here);
  group.scatter(size, all_sizes, root, here);
  return text_of(bytes.slice(0, size.item<std::int64_t>(here), here), here);
}

}  // namespace hangfuzz
