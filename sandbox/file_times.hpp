#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <string>

#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {

// The job's virtual clock. Its processes share a part of it (python/hangfuzz/_sandbox).
class JobClock {
 public:
  // In seconds.
  struct Shared {
    std::atomic<double> start;        // When the job begins, since 1970. 0 while no process has said.
    std::atomic<double> lead;         // What the ranks' clocks show beyond `start` and the engine's time.
    std::atomic<double> has_writers;  // If so, a rank tells us before it moves its clock.
  };

  JobClock();
  JobClock(const JobClock&) = delete;
  JobClock& operator=(const JobClock&) = delete;
  ~JobClock();

  // By which another process can map the shared part.
  [[nodiscard]] std::string path() const;
  [[nodiscard]] Shared& shared() const { return *shared_; }
  void reset();

  std::atomic<double> engine_time = 0;

 private:
  Descriptor file_;
  Shared* shared_;
};

// Dates a run's files by the job's clock, or by the real one if there is none.
//
// The kernel serves write(2) itself, and dates it in real time. So files that are open for writing are
// watched, and dated again before the clock moves or anyone looks.
class FileTimes {
 public:
  explicit FileTimes(const JobClock* clock);

  [[nodiscard]] bool is_virtual() const { return clock_ != nullptr && clock_->shared().start != 0; }

  [[nodiscard]] std::int64_t latest_stamp() const { return latest_stamp_; }

  // Marks one of the run's files as changed now, and later than any other.
  void stamp(const std::string& real);
  // Call it before the file is opened for writing.
  void watch(const std::string& real);
  // The file's present time was set on purpose.
  void accept(const std::string& real);
  // Stamps the files that have been written to.
  void catch_up();
  void catch_up_on(const std::string& real);

  // Replaces the times that only the kernel can set.
  void show_own(struct stat& status) const;
  // The job begins on a fixed day, which may be before the user's files were made. They are moved to
  // before it, in their order.
  void show_users(struct stat& status) const;

 private:
  friend class Image;
  using Nanoseconds = std::int64_t;

  const JobClock* clock_;
  Nanoseconds real_start_;
  Nanoseconds latest_stamp_ = 0;
  std::map<std::string, Nanoseconds> watched_;  // With the time of the last change that we know of.
};

}  // namespace hangfuzz::sandbox
