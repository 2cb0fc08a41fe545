#include "hangfuzz/fuzz/bookmark.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/json.hpp"

namespace hangfuzz::fuzz {

constexpr int bookmark_format = 1;

BookmarkFile::BookmarkFile(const Target& target) {
  const Settings& settings = target.settings;
  if (settings.cases.empty()) return;
  Job job = target.job;
  job.environment.clear();  // If it matters, the plain run's hash shows that.
  const Json campaign{Case{.job = job},          settings.seed,        settings.world_sizes,
                      settings.runs.value_or(0), settings.shard.index, settings.shard.count,
                      settings.disabled_kinds};
  path_ = settings.cases / fmt::format("{:016x}.progress", hash_text(to_text(campaign)));
}

std::optional<Bookmark> BookmarkFile::load() const {
  if (std::error_code ignored; !std::filesystem::exists(path_, ignored)) return std::nullopt;
  Bookmark bookmark;
  read_document(path_, "a search's progress", [&](const Json& json) {
    check_format(json, bookmark_format);
    json.at("so_far").get_to(bookmark.so_far);
    json.at("plain_hash").get_to(bookmark.plain_hash);
    json.at("seconds").get_to(bookmark.seconds);
    json.at("blocks_begun").get_to(bookmark.blocks_begun);
    json.at("open_blocks").get_to(bookmark.open_blocks);
    bookmark.older_order = json.value("older_order", true);
  });
  return bookmark;
}

bool BookmarkFile::save(const Bookmark& bookmark) const {
  if (path_.empty()) return false;
  try {
    write_file(path_, to_text({{"format", bookmark_format},
                               {"plain_hash", bookmark.plain_hash},
                               {"seconds", bookmark.seconds},
                               {"blocks_begun", bookmark.blocks_begun},
                               {"open_blocks", bookmark.open_blocks},
                               {"older_order", bookmark.older_order},
                               {"so_far", bookmark.so_far}}));
    return true;
  } catch (const BadInput&) {
    return false;
  }
}

void BookmarkFile::remove() const {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

}  // namespace hangfuzz::fuzz
