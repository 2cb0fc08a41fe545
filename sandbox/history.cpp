#include "hangfuzz/sandbox/history.hpp"

#include <sys/mman.h>

#include "hangfuzz/sandbox/posix.hpp"

namespace hangfuzz::sandbox {

std::shared_ptr<Activity> Activity::create() {
  void* memory = mmap(nullptr, sizeof(Activity), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail(errno);
  return {new (memory) Activity{}, [](Activity* mapped) { munmap(mapped, sizeof(Activity)); }};
}

History::History(Activity& activity) : activity_{&activity} {
  activity.calls = activity.writes = activity.checkpoints = activity.own_reads = 0;
  activity.changed_files = activity.was_refused = false;
}

void History::note_look(const std::string& path) {
  // A data set may look for each of its files.
  constexpr std::size_t max_kept = 100'000;
  if (sought_.size() < max_kept) sought_.insert(path);
}

void History::note_write(const std::string& path) {
  ++activity_->writes;
  // A folder that was moved into place holds what is below it.
  const auto next = sought_.lower_bound(path + '/');
  bool was_sought = next != sought_.end() && is_below(*next, path);
  for (std::string above = path; above.size() > 1 && !was_sought; above = parent_of(above))
    was_sought = sought_.contains(above);
  if (was_sought) ++activity_->checkpoints;
}

}  // namespace hangfuzz::sandbox
