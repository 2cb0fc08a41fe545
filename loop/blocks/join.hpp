// Public: training on uneven inputs, as torch.distributed.algorithms.Join does it.
//
// Each iteration makes one more all-reduce.
#pragma once

#include <cstdint>
#include <vector>

#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz {

class Join;

// A block whose calls a rank can go on making after its data has run out.
class Joinable {
 public:
  Joinable(Rank& rank, Group group, Device device) : rank_(&rank), group_(group), device_(device) {}
  Joinable(const Joinable&) = delete;
  Joinable& operator=(const Joinable&) = delete;
  virtual ~Joinable() = default;

 protected:
  // Call it before each iteration's calls.
  void notify_join(const Site& site) const;
  [[nodiscard]] bool joining() const { return join_ != nullptr; }
  // Starts the all-reduce by which the ranks count those that say yes.
  [[nodiscard]] std::pair<Buffer, Work> vote(bool yes, const Site& site) const;
  // The same, to its end. It blocks the host.
  [[nodiscard]] bool any_votes(bool yes, const Site& site) const;

  // Makes the calls of one iteration.
  virtual void shadow(const Site& site) = 0;
  // Runs once every rank has run out.
  virtual void after_join(bool /*last*/, const Site& /*site*/) {}

  Rank* rank_;
  Group group_;
  Device device_;

 private:
  friend class Join;
  const Join* join_ = nullptr;
};

// Create it before the loop over the batches, and call finish() after. It covers the calls of its joinables
// only: not the loop's own, and not SyncBatchNorm's.
class Join {
 public:
  enum class OnEarlyEnd : std::uint8_t { shadow, throw_on_all };

  // List the joinables in the order in which an iteration uses them.
  explicit Join(std::vector<Joinable*> joinables, OnEarlyEnd on_early_end = OnEarlyEnd::shadow,
                Site site = {});
  Join(const Join&) = delete;
  Join& operator=(const Join&) = delete;
  ~Join() { release(); }

  void finish(Site site = {});

 private:
  friend class Joinable;
  void release();

  std::vector<Joinable*> joinables_;
  OnEarlyEnd on_early_end_;
};

}  // namespace hangfuzz
