#include "hangfuzz/sandbox/file_times.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <optional>
#include <vector>

namespace hangfuzz::sandbox {
namespace {

constexpr std::int64_t second = 1'000'000'000;
constexpr std::int64_t day = 86'400 * second;
constexpr std::int64_t smallest_step = 250;  // That shows in a time that Python keeps as a float.
// With more files open, only a look or a move of the clock is worth checking them all.
constexpr std::size_t max_checked_often = 32;

// Times after the year 2255 count as that year.
std::int64_t nanoseconds_of(const timespec& time) {
  return (std::clamp<std::int64_t>(time.tv_sec, -9 * second, 9 * second) * second) + time.tv_nsec;
}

timespec timespec_of(std::int64_t time) { return {time / second, time % second}; }

std::int64_t real_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return nanoseconds_of(now);
}

std::optional<std::int64_t> modified_at(const std::string& real) {
  struct stat status{};
  if (lstat(real.c_str(), &status) < 0) return std::nullopt;
  return nanoseconds_of(status.st_mtim);
}

// The kernel grants a read lease only on a file that nobody has open for writing.
bool may_have_writer(const std::string& real) {
  const hangfuzz::Descriptor file{open(real.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  return !file.is_open() || fcntl(file.get(), F_SETLEASE, F_RDLCK) < 0 ||
         fcntl(file.get(), F_SETLEASE, F_UNLCK) < 0;
}

}  // namespace

JobClock::JobClock() : file_{memfd_create("hangfuzz-clock", MFD_CLOEXEC)} {
  checked(ftruncate(file_.get(), sizeof(Shared)));
  void* memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (memory == MAP_FAILED) fail(errno);
  shared_ = static_cast<Shared*>(memory);
}

JobClock::~JobClock() { munmap(shared_, sizeof(Shared)); }

std::string JobClock::path() const {
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file_.get());
}

void JobClock::reset() {
  shared_->lead = 0;
  shared_->has_writers = 0;
  engine_time = 0;
}

FileTimes::FileTimes(const JobClock* clock) : clock_{clock}, real_start_{real_now()} {}

void FileTimes::stamp(const std::string& real) {
  if (!is_virtual()) {
    checked(utimensat(AT_FDCWD, real.c_str(), nullptr, AT_SYMLINK_NOFOLLOW));
    return;
  }
  const JobClock::Shared& shared = clock_->shared();
  const double seconds = std::min(shared.start + clock_->engine_time + shared.lead, 9e9);
  latest_stamp_ = std::max<Nanoseconds>(std::llround(seconds * 1e9), latest_stamp_ + smallest_step);
  const std::array times{timespec{0, UTIME_OMIT}, timespec_of(latest_stamp_)};
  utimensat(AT_FDCWD, real.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  accept(real);
}

void FileTimes::watch(const std::string& real) {
  if (!is_virtual()) return;
  if (watched_.size() <= max_checked_often) catch_up();
  watched_.try_emplace(real, modified_at(real).value_or(0));
  clock_->shared().has_writers = 1;
}

void FileTimes::accept(const std::string& real) {
  if (const auto found = watched_.find(real); found != watched_.end())
    found->second = modified_at(real).value_or(0);
}

void FileTimes::catch_up() {
  if (watched_.empty()) return;
  std::vector<std::pair<Nanoseconds, std::string>> written;
  std::erase_if(watched_, [&](const auto& file) {
    const bool is_open = may_have_writer(file.first);
    const auto time = modified_at(file.first);
    if (time && *time != file.second) written.emplace_back(*time, file.first);
    return !time || !is_open;
  });
  std::ranges::sort(written);
  for (const auto& [time, real] : written) stamp(real);
  clock_->shared().has_writers = watched_.empty() ? 0 : 1;
}

void FileTimes::catch_up_on(const std::string& real) {
  if (const auto found = watched_.find(real); found != watched_.end() && modified_at(real) != found->second)
    catch_up();
}

void FileTimes::show_own(struct stat& status) const {
  if (!is_virtual()) return;
  const Nanoseconds accessed = nanoseconds_of(status.st_atim);
  if (accessed > real_start_ - second && accessed <= real_now()) status.st_atim = status.st_mtim;
  status.st_ctim = status.st_mtim;
}

void FileTimes::show_users(struct stat& status) const {
  if (!is_virtual()) return;
  const Nanoseconds start = std::llround(clock_->shared().start * 1e9);
  for (timespec* time : {&status.st_atim, &status.st_mtim, &status.st_ctim}) {
    if (nanoseconds_of(*time) <= start - day) continue;
    // All later times are squeezed into the day before the start.
    const double days = static_cast<double>(nanoseconds_of(*time) - start) / day;
    *time = timespec_of(start - std::llround(day / (days + 2)));
  }
}

}  // namespace hangfuzz::sandbox
