#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "hangfuzz/sandbox/history.hpp"
#include "hangfuzz/sandbox/overlay.hpp"
#include "hangfuzz/sandbox/paths.hpp"

namespace hangfuzz::sandbox {

class Image;

// All that the sandbox knows about one run.
struct Run {
  Run(std::string directory, const LibraryFiles& libraries, const JobClock* clock)
      : overlay{std::move(directory), libraries, clock}, disks{clock} {}

  // Fails a call that would have worked outside the sandbox.
  [[noreturn]] void refuse(const std::string& cause) {
    if (!unsupported) unsupported = cause;
    fail(EPERM);
  }

  void note_no_room() { unsupported = "the temporary directory has no room for the run's files"; }
  // Call it before room is freed too, as it is by a script that tidies up after a write has failed.
  void check_room() {
    if (!unsupported && overlay.is_full()) note_no_room();
  }

  void note_write(pid_t thread, const Entry& entry) {
    if (!entry.exists()) disks.note_new_file(entry.path, disks.node_of(thread));
    if (!history) {
      written[thread].insert(without_node(entry.path));
    } else if (entry.type != S_IFCHR) {
      history->note_write(entry.path);
    }
  }
  void count_call() {
    latest_image.reset();
    if (!history) return;
    Activity& activity = history->activity();
    ++activity.calls;
    activity.changed_files = !overlay.is_untouched();
    activity.was_refused = unsupported.has_value();
  }

  Overlay overlay;
  // Until the next system call. A write is none, but moves the latest stamp.
  std::shared_ptr<const Image> latest_image;
  std::int64_t stamp_of_image = 0;
  std::optional<History> history;  // Of a Guest's run.
  NodeDisks disks;
  Paths paths{overlay, disks};
  std::optional<std::string> unsupported;
  std::map<pid_t, std::set<std::string>> written;       // By thread: see Supervisor::take_written.
  std::map<pid_t, std::set<std::string>> destinations;  // Beyond loopback, by the rank that is yet to ask.
};

// A system call's result, or nothing if the kernel may serve the call as it is.
using Reply = std::optional<std::int64_t>;
inline constexpr Reply leave_to_kernel = std::nullopt;

}  // namespace hangfuzz::sandbox
