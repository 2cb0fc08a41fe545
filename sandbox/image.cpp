#include "hangfuzz/sandbox/image.hpp"

#include <fcntl.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {
namespace {

constexpr std::size_t max_imaged_changes = 512;
constexpr off_t max_imaged_bytes = off_t{256} << 20U;
// A smaller file can be rewritten within one tick of the file system's clock.
constexpr off_t dated_from_bytes = off_t{1} << 20U;

bool is_unchanged(const struct stat& now, const struct stat& before) {
  return now.st_size >= dated_from_bytes && now.st_size == before.st_size && now.st_ino == before.st_ino &&
         now.st_mtim.tv_sec == before.st_mtim.tv_sec && now.st_mtim.tv_nsec == before.st_mtim.tv_nsec;
}

std::string contents_of(const std::string& real, const struct stat& status) {
  if (S_ISDIR(status.st_mode)) return {};
  if (S_ISLNK(status.st_mode)) return std::filesystem::read_symlink(real);
  std::string contents(static_cast<std::size_t>(status.st_size), '\0');
  if (!std::ifstream{real, std::ios::binary}.read(contents.data(), status.st_size)) fail(EIO);
  return contents;
}

void put_back(const std::string& real, mode_t mode, const std::string& contents) {
  if (S_ISLNK(mode)) {
    std::filesystem::create_symlink(contents, real);
    return;
  }
  if (S_ISDIR(mode)) {
    std::filesystem::create_directory(real);
  } else {
    chmod(real.c_str(), S_IRWXU);  // It may be there already, and read-only.
    if (!(std::ofstream{real, std::ios::binary} << contents).flush()) fail(EIO);
  }
  checked(chmod(real.c_str(), mode & ALLPERMS));
}

}  // namespace

bool Image::Item::operator==(const Item& other) const {
  return status.st_mode == other.status.st_mode && status.st_mtim.tv_sec == other.status.st_mtim.tv_sec &&
         (contents == other.contents || *contents == *other.contents);
}

bool Image::operator==(const Image& other) const {
  return made_ == other.made_ && changes_ == other.changes_ && modes_ == other.modes_ &&
         items_ == other.items_;
}

std::shared_ptr<const Image> Image::of(const Overlay& overlay, const std::shared_ptr<const Image>& earlier) {
  if (overlay.changes_.size() > max_imaged_changes) return nullptr;
  auto image = std::make_shared<Image>();
  image->changes_ = overlay.changes_;
  image->paths_ = overlay.paths_;
  image->copies_ = overlay.copies_;
  image->modes_ = overlay.modes_;
  image->latest_stamp_ = overlay.times_.latest_stamp_;
  image->made_ = overlay.made_;
  off_t bytes = 0;
  for (const auto& [path, entry] : overlay.changes_) {
    if (!overlay.owns(entry.real)) continue;
    Item& item = image->items_[entry.real];
    checked(lstat(entry.real.c_str(), &item.status));
    bytes += item.status.st_size;
    const bool linked = !entry.is_directory() && item.status.st_nlink > 1;
    if (bytes > max_imaged_bytes || linked || entry.type == S_IFSOCK) return nullptr;
    const Item* before =
        earlier && earlier->items_.contains(entry.real) ? &earlier->items_.at(entry.real) : nullptr;
    if (before == nullptr || !is_unchanged(item.status, before->status)) {
      item.contents = std::make_shared<const std::string>(contents_of(entry.real, item.status));
    }
    if (before != nullptr && (!item.contents || *item.contents == *before->contents))
      item.contents = before->contents;
  }
  return earlier && *image == *earlier ? earlier : image;
}

std::size_t Image::bytes_beyond(const Image* other) const {
  constexpr std::size_t per_change = 1024;
  std::size_t bytes = changes_.size() * per_change;
  for (const auto& [real, item] : items_) {
    const bool is_shared =
        other != nullptr && other->items_.contains(real) && other->items_.at(real).contents == item.contents;
    bytes += is_shared ? 0 : item.contents->size();
  }
  return bytes;
}

void Image::restore(Overlay& overlay, const Image& present) const {
  std::filesystem::create_directory(overlay.directory_);
  for (const auto& [real, item] : present.items_) {
    if (!items_.contains(real)) std::filesystem::remove_all(real);
  }
  for (const auto& [real, item] : items_) {
    const auto found = present.items_.find(real);
    if (found == present.items_.end() || found->second != item)
      put_back(real, item.status.st_mode, *item.contents);
    const std::array times{item.status.st_atim, item.status.st_mtim};
    checked(utimensat(AT_FDCWD, real.c_str(), times.data(), AT_SYMLINK_NOFOLLOW));
    overlay.times_.accept(real);
  }
  overlay.changes_ = changes_;
  overlay.paths_ = paths_;
  overlay.copies_ = copies_;
  overlay.modes_ = modes_;
  overlay.times_.latest_stamp_ = latest_stamp_;
  overlay.made_ = made_;
  overlay.listed_.clear();
}

}  // namespace hangfuzz::sandbox
