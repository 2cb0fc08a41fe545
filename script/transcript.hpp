// All that a rank and the engine have exchanged, from which the rank's side can be played again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "hangfuzz/script/run_files.hpp"

namespace hangfuzz::script {

// A copy shares what the original had when it was sealed.
class Transcript {
 public:
  struct Entry {
    enum class Kind : std::uint8_t { said, heard, input, output, written, file_names };
    Kind kind;
    std::string bytes;
    RunFiles::State files{};  // As the rank left them, or as it found them.
  };

  class Reader {
   public:
    explicit Reader(const Transcript& whole) : parts_(whole.sealed_) {}

    [[nodiscard]] bool at_end() const { return part_ == parts_.size(); }
    // Null, and it stays where it is, unless the next entry is of this kind.
    const Entry* take(Entry::Kind kind) {
      if (at_end() || (*parts_[part_])[entry_].kind != kind) return nullptr;
      const Entry* entry = &(*parts_[part_])[entry_];
      if (++entry_ == parts_[part_]->size()) {
        ++part_;
        entry_ = 0;
      }
      return entry;
    }

   private:
    std::vector<std::shared_ptr<const std::vector<Entry>>> parts_;
    std::size_t part_ = 0;
    std::size_t entry_ = 0;
  };

  void add(Entry entry) {
    bytes_ += sizeof entry + entry.bytes.size();
    if (entry.files && entry.files != files_) {
      bytes_ += entry.files->bytes_beyond(files_.get());
      files_ = entry.files;
    }
    open_.push_back(std::move(entry));
  }
  void seal() {
    if (!open_.empty())
      sealed_.push_back(std::make_shared<const std::vector<Entry>>(std::exchange(open_, {})));
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::vector<std::shared_ptr<const std::vector<Entry>>> sealed_;
  std::vector<Entry> open_;
  RunFiles::State files_;
  std::size_t bytes_ = 0;
};

}  // namespace hangfuzz::script
