#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "hangfuzz/loop/buffer.hpp"
#include "hangfuzz/loop/driver.hpp"

namespace hangfuzz {

// Public: a call that may still be running.
// Until it has been waited for, reading its output or writing its input is a crash.
class Work {
 public:
  Work() = default;
  Work(detail::Driver& driver, detail::Ticket ticket, bool holds_host = false)
      : driver_(&driver), ticket_(ticket), holds_host_(holds_host) {}

  // Makes the results safe to use. Under NCCL the device's current stream waits and the host runs on, except
  // for a barrier; under Gloo the host waits.
  void wait(Site site = {}) const;
  // Blocks the host under either.
  void synchronize(Site site = {}) const;
  [[nodiscard]] bool is_completed(Site site = {}) const;

 private:
  detail::Driver* driver_ = nullptr;
  detail::Ticket ticket_;
  bool holds_host_ = false;
};

// Public: one send or recv of a batch.
struct P2POp {
  static P2POp send(Buffer buffer, int peer, int tag = 0) { return {Op::send, std::move(buffer), peer, tag}; }
  static P2POp recv(Buffer buffer, int peer, int tag = 0) { return {Op::recv, std::move(buffer), peer, tag}; }

  Op op;
  Buffer buffer;
  int peer;
  int tag;
};

// Public: elements per member, in the group's order, for an all_to_all.
struct Splits {
  std::vector<std::int64_t> output{};
  std::vector<std::int64_t> input{};
};

// Public: the operations, with torch.distributed's names and argument order. Roots and peers are global
// ranks. On a Group they block as PyTorch's do without async_op; on group.async() they return a Work to wait
// for.
template <class Returned>
class Operations {
 public:
  Returned all_reduce(const Buffer& buffer, Reduction reduction = Reduction::sum, Site site = {}) const;
  Returned broadcast(const Buffer& buffer, int root, Site site = {}) const;
  Returned reduce(const Buffer& buffer, int root, Reduction reduction = Reduction::sum, Site site = {}) const;
  // `output` holds every member's `input`, one after another.
  Returned all_gather(const Buffer& output, const Buffer& input, Site site = {}) const;
  // Away from the root, gather's `output` and scatter's `input` are ignored, and may be Buffer{}.
  Returned gather(const Buffer& output, const Buffer& input, int root, Site site = {}) const;
  Returned scatter(const Buffer& output, const Buffer& input, int root, Site site = {}) const;
  Returned reduce_scatter(const Buffer& output, const Buffer& input, Reduction reduction = Reduction::sum,
                          Site site = {}) const;
  Returned all_to_all(const Buffer& output, const Buffer& input, Site site = {}) const;
  Returned all_to_all(const Buffer& output, const Buffer& input, const Splits& splits, Site site = {}) const;
  // NCCL ignores tags.
  Returned send(const Buffer& buffer, int peer, int tag = 0, Site site = {}) const;
  Returned recv(const Buffer& buffer, int peer, int tag = 0, Site site = {}) const;
  // batch_isend_irecv: the transfers progress together, so their order cannot deadlock.
  // It may hold a rank's send to itself with its recv, under Gloo too.
  Returned batch(const std::vector<P2POp>& transfers, Site site = {}) const;
  Returned barrier(Site site = {}) const;

 protected:
  Operations() = default;
  Operations(detail::Driver* driver, detail::Membership* membership)
      : driver_(driver), membership_(membership) {}

  [[nodiscard]] detail::Request request(Op op, const Site& site) const;
  Returned submit(const detail::Request& request) const;

  detail::Driver* driver_ = nullptr;
  detail::Membership* membership_ = nullptr;

  friend class Group;
};

// Public: a set of ranks that communicate. A cheap handle. Ranks outside it hold one whose calls fail.
class Group : public Operations<void> {
 public:
  Group() = default;
  Group(detail::Driver& driver, detail::Membership* membership) : Operations(&driver, membership) {}

  [[nodiscard]] bool is_member() const { return membership_ != nullptr; }
  // As in PyTorch, these two are -1 on a rank outside the group.
  [[nodiscard]] int rank() const { return membership_ != nullptr ? membership_->index() : -1; }
  [[nodiscard]] int size() const { return membership_ != nullptr ? membership_->group().size() : -1; }
  // Global ranks, in the group's order. Empty outside the group.
  [[nodiscard]] std::span<const int> members() const;
  [[nodiscard]] int global_rank(int index, Site site = {}) const;

  [[nodiscard]] Operations<Work> async() const { return {driver_, membership_}; }

  // All members call it. Those with one color form a group, ordered by key; a negative color joins none.
  [[nodiscard]] Group split(int color, int key, Site site = {}) const;

  // Not public: the group's number in the trace.
  [[nodiscard]] int id() const { return membership_ != nullptr ? membership_->group().id() : no_group; }
};

extern template class Operations<void>;
extern template class Operations<Work>;

}  // namespace hangfuzz
