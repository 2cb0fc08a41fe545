#pragma once

#include <vector>

#include "hangfuzz/sim/movement.hpp"
#include "hangfuzz/sim/streams.hpp"

namespace hangfuzz::sim {

// Pairs calls, and completes them when all have reached the fronts of their streams.
//
// Invariant: calls that disagree never complete. The diagnosis finds them in the record.
class Matcher {
 public:
  Matcher(Streams& streams, Scheduler& scheduler) : streams_(&streams), scheduler_(&scheduler) {}

  void reset(bool buffering);

  // Pairs a call as soon as its host makes it.
  void pair(Series& series, int member, Operation& operation);
  // Runs the streams, and completes meetings, until nothing more can happen.
  void advance();
  // Lets those finish that need not wait for every member. Kept until no rank can move without it, so that
  // a mismatch is seen before a rank runs on past it, and so that most runs copy nothing. True if any did.
  bool finish_early();

  [[nodiscard]] bool saw_disagreement() const { return saw_disagreement_; }
  [[nodiscard]] bool has_open_meetings() const { return meetings_.live_count() != 0; }
  [[nodiscard]] bool lacked_values() const { return mover_.lacked_values(); }

 private:
  Meeting& open(Series& series);
  void release_hosts(Meeting& meeting, int member);
  void complete(Meeting& meeting);
  bool finish_early(Meeting& meeting);

  Streams* streams_;
  Scheduler* scheduler_;
  Pool<Meeting> meetings_;
  Mover mover_;
  std::vector<Meeting*> early_;  // Holds each meeting marked may_finish_early, and some that no longer are.
  bool buffering_ = true;
  bool saw_disagreement_ = false;
};

}  // namespace hangfuzz::sim
