#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <string>

namespace hangfuzz::sandbox {

// Whether a job that has looked for these paths may read back what is written at `path`.
[[nodiscard]] bool may_read_back(const std::set<std::string>& sought, const std::string& path);

// What the current run has done so far, in memory that a forked Guest reads without asking.
struct Activity {
  static std::shared_ptr<Activity> create();

  std::atomic<std::uint64_t> calls{0};        // System calls that were served.
  std::atomic<std::uint64_t> writes{0};       // Files written, other than by appending, or moved into place.
  std::atomic<std::uint64_t> checkpoints{0};  // Those of them at or below a path that the run had looked for.
  std::atomic<std::uint64_t> own_reads{0};    // Files of its own that it opened for reading.
  std::atomic<bool> changed_files{false};
  std::atomic<bool> was_refused{false};  // See Supervisor::unsupported.
};

// Tells a run's checkpoints from its other output. A script does that itself, since it knows whose code
// looks.
class History {
 public:
  // Starts the counts again.
  explicit History(Activity& activity);

  [[nodiscard]] Activity& activity() const { return *activity_; }
  void note_look(const std::string& path);
  void note_write(const std::string& path);

 private:
  Activity* activity_;
  std::set<std::string> sought_;
};

}  // namespace hangfuzz::sandbox
