#include "hangfuzz/sandbox/history.hpp"

#include <sys/mman.h>

#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {

std::shared_ptr<Activity> Activity::create() {
  void* memory = mmap(nullptr, sizeof(Activity), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail(errno);
  return {new (memory) Activity{}, [](Activity* mapped) { munmap(mapped, sizeof(Activity)); }};
}

bool may_read_back(const std::set<std::string>& sought, const std::string& path) {
  // A folder that was moved into place holds what is below it.
  if (const auto next = sought.lower_bound(path + '/'); next != sought.end() && is_below(*next, path))
    return true;
  for (std::string above = path; above.starts_with('/'); above = parent_of(above)) {
    if (sought.contains(above)) return true;
    if (above == "/" || above == "/dev" || above == "/proc") break;
  }
  return false;
}

History::History(Activity& activity) : activity_{&activity} {
  activity.calls = activity.writes = activity.checkpoints = activity.own_reads = 0;
  activity.changed_files = activity.was_refused = false;
}

void History::note_look(const std::string& path) {
  // A data set may look for each of its files.
  constexpr std::size_t max_kept = 100'000;
  if (sought_.size() < max_kept && path != "/") sought_.insert(path);
}

void History::note_write(const std::string& path) {
  ++activity_->writes;
  if (may_read_back(sought_, path)) ++activity_->checkpoints;
}

}  // namespace hangfuzz::sandbox
