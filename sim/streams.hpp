#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "hangfuzz/sim/operation.hpp"
#include "hangfuzz/sim/pool.hpp"
#include "hangfuzz/sim/scheduler.hpp"

namespace hangfuzz::sim {

// Every rank's queues of operations. Each runs in order, and may wait for a place in another of its rank's.
// A GPU's streams are these, and so are Gloo's worker threads.
class Streams {
 public:
  using Ticket = detail::Ticket;

  explicit Streams(Scheduler& scheduler) : scheduler_(&scheduler) {}

  void reset();
  // `device` is host_device for a queue that the host, and no GPU, waits for.
  int create(int rank, int device);

  [[nodiscard]] int device(int stream) const { return streams_[stream].device; }
  [[nodiscard]] Ticket end_of(int stream) const { return {stream, streams_[stream].queued}; }
  [[nodiscard]] bool reached(Ticket ticket) const { return streams_[ticket.queue].done >= ticket.position; }
  [[nodiscard]] std::uint64_t depth(int stream) const {
    return streams_[stream].queued - streams_[stream].done;
  }

  Pool<Operation>& operations() { return operations_; }
  [[nodiscard]] std::size_t pending_entries() const {
    return operations_.live_count() + kernels_.live_count() + waits_.live_count();
  }
  Ticket push(int stream, Operation& operation) {
    operation.stream = stream;
    return append(stream, operation);
  }
  void push_wait(int stream, Ticket ticket) {
    if (ticket.queue != stream && !reached(ticket)) push_pending_wait(stream, ticket);
  }
  // An entry that does nothing but take a place.
  Ticket push_marker(int stream) {
    push_pending_wait(stream, {});
    return end_of(stream);
  }
  void push_copy(int stream, const Buffer& source, const Buffer& destination);
  void push_blend(int stream, const detail::Blend& weights, const Buffer& source, const Buffer& destination);

  // Runs the streams that can move, up to the next call that has come to the front of one. Null if none has.
  Operation* next_started_call();
  // Takes a call off the front of its stream.
  void finish(Operation& operation);

  void wake_host_at(Ticket ticket) { streams_[ticket.queue].host_awaits = ticket.position; }
  void forget_host(Ticket ticket) { streams_[ticket.queue].host_awaits = 0; }

  // The call that must finish before the stream can move. Null if the stream is idle.
  [[nodiscard]] const Operation* holding_call(int stream) const;

 private:
  struct Stream {
    StreamEntry* front = nullptr;
    StreamEntry* back = nullptr;
    std::uint64_t queued = 0;
    std::uint64_t done = 0;
    std::uint64_t host_awaits = 0;  // 0 if the host is not waiting for this stream.
    int rank = 0;
    int device = host_device;
    int first_dependant = 0;  // A list of the streams whose fronts wait for this one. 0 ends it.
    int next_dependant = 0;
  };

  Ticket append(int stream, StreamEntry& entry);
  void push_pending_wait(int stream, Ticket ticket);
  Kernel& push_kernel(int stream, StreamEntry::Kind kind, const Buffer& source, const Buffer& destination);
  void pop(int index);

  Scheduler* scheduler_;
  Pool<Operation> operations_;
  Pool<Kernel> kernels_;
  Pool<StreamWait> waits_;
  std::vector<Stream> streams_;  // Number 0 is never used, so that a default Ticket is always reached.
  std::vector<int> movable_;
};

}  // namespace hangfuzz::sim
