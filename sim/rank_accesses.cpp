// How a simulated rank tells OpenAccesses of its uses of memory.
#include <exception>

#include "hangfuzz/sim/engine.hpp"

namespace hangfuzz::sim {

using detail::Access;

void SimulatedRank::note_use(const OpenAccesses::Use& use, Ticket end, bool stays_open) {
  // A script's buffers are copies, and a rank that is being unwound has had its waits dropped.
  if (engine_->loop.external || engine_->scheduler.halted() || std::uncaught_exceptions() != 0) return;
  accesses_.check(use, end.queue);
  // The host does its own work on its own memory at once.
  const bool is_done = use.op == Op::absent && use.buffer->device() == Device::host();
  if (stays_open && !is_done) accesses_.add(use, end);
}

void SimulatedRank::note_call(const detail::Request& request, Ticket end, bool stays_open) {
  const Call& call = request.call;
  const bool is_root = call.peer == placement_.rank;
  const bool only_reads = call.op == Op::broadcast ? is_root : call.op == Op::reduce && !is_root;
  if (request.output != nullptr && !only_reads)
    note_use({request.output, Access::write, call.op, &call.site}, end, stays_open);
  if (request.input != nullptr && (only_reads || request.input != request.output))
    note_use({request.input, Access::read, call.op, &call.site}, end, stays_open);
}

void SimulatedRank::note_queued(const Buffer& source, const Buffer& destination, const Site& site) {
  const Ticket end = record_event(destination.memory().device);
  note_use({&source, Access::read, Op::absent, &site}, end, has_own_streams_);
  note_use({&destination, Access::write, Op::absent, &site}, end, has_own_streams_);
}

void SimulatedRank::access(const Buffer& buffer, Access how, const Site& site) {
  // An event that was recorded before this work must differ from one after it.
  const Ticket end = engine_->streams.push_marker(gpu(buffer.memory().device).current_stream);
  engine_->matcher.advance();
  note_use({&buffer, how, Op::absent, &site}, end, has_own_streams_);
}

}  // namespace hangfuzz::sim
