#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "hangfuzz/sandbox/overlay.hpp"

namespace hangfuzz::sandbox {

// A copy in memory of all that a run had changed at one moment.
class Image {
 public:
  // Null if the changes are too many or too large, or hold a socket or a hard link. Contents that are
  // as in `earlier` are shared with it, and if nothing differs it is returned itself.
  static std::shared_ptr<const Image> of(const Overlay& overlay, const std::shared_ptr<const Image>& earlier);

  // Brings an overlay that is as in `present` to this state. Files that are open stay the same files.
  void restore(Overlay& overlay, const Image& present) const;
  // About the memory that it does not share with `other`, which may be null.
  [[nodiscard]] std::size_t bytes_beyond(const Image* other) const;
  // Times are compared to the second.
  [[nodiscard]] bool operator==(const Image& other) const;

 private:
  // One of the run's own files, links or directories.
  struct Item {
    struct stat status{};
    std::shared_ptr<const std::string> contents;
    bool operator==(const Item& other) const;
  };

  Overlay::Changes changes_;
  std::unordered_map<std::string, std::string> paths_;
  std::unordered_map<std::string, std::string> copies_;
  std::unordered_map<std::string, mode_t> modes_;
  std::int64_t latest_stamp_ = 0;
  std::uint64_t made_ = 0;
  std::map<std::string, Item> items_;  // By place on disk.
};

}  // namespace hangfuzz::sandbox
