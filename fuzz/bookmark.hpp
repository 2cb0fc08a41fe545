// How far a campaign has come, on disk, so that it can go on after an interrupt or a kill.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>

#include "hangfuzz/fuzz/settings.hpp"

namespace hangfuzz::fuzz {

struct Bookmark {
  Result so_far{};               // Its totals are of the blocks that have ended. Its findings are not shrunk.
  std::uint64_t plain_hash = 0;  // Of the plain runs, to notice that the target has changed.
  double seconds = 0;
  std::uint64_t blocks_begun = 0;
  std::map<std::uint64_t, std::uint64_t> open_blocks{};  // By index: the first run that is not counted yet.
  // A campaign that began with its plans in the older order goes on in it, or it would skip some.
  bool older_order = false;
};

// Each campaign has one file, beside its cases. Without a folder of cases it does nothing.
class BookmarkFile {
 public:
  explicit BookmarkFile(const Target& target);

  // Throws BadInput for a damaged file.
  [[nodiscard]] std::optional<Bookmark> load() const;
  // Returns whether it could.
  [[nodiscard]] bool save(const Bookmark& bookmark) const;
  void remove() const;

 private:
  std::filesystem::path path_;
};

}  // namespace hangfuzz::fuzz
