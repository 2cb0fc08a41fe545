#include "hangfuzz/sim/streams.hpp"

namespace hangfuzz::sim {
namespace {

void copy(const Region& source, const Region& destination) {
  std::byte* target = destination.write();
  move_bytes(target, source.read(), source.bytes);
}

void blend(const Operation& operation) {
  const DType dtype = operation.call.dtype;
  std::byte* target = operation.output.write();
  detail::blend(operation.weights, dtype, target, operation.input.read(),
                operation.output.bytes / size_of(dtype));
}

}  // namespace

void Streams::reset() {
  operations_.release_all();
  streams_.assign(1, {});
  movable_.clear();
}

int Streams::create(int rank, int device) {
  streams_.push_back({.rank = rank, .device = device});
  return static_cast<int>(streams_.size()) - 1;
}

detail::Ticket Streams::push(int stream, Operation& operation) {
  Stream& queue = streams_[stream];
  operation.stream = stream;
  if (queue.front == nullptr) {
    queue.front = &operation;
    movable_.push_back(stream);
  } else {
    queue.back->next = &operation;
  }
  queue.back = &operation;
  return {stream, ++queue.queued};
}

void Streams::push_pending_wait(int stream, Ticket ticket) {
  Operation& operation = operations_.take();
  operation.kind = Operation::Kind::wait;
  operation.awaited = ticket;
  push(stream, operation);
}

void Streams::push_copy(int stream, const Buffer& source, const Buffer& destination) {
  Operation& operation = operations_.take();
  operation.kind = Operation::Kind::copy;
  operation.input.assign(&source);
  operation.output.assign(&destination);
  push(stream, operation);
}

void Streams::push_blend(int stream, const detail::Blend& weights, const Buffer& source,
                         const Buffer& destination) {
  Operation& operation = operations_.take();
  operation.kind = Operation::Kind::blend;
  operation.weights = weights;
  operation.call.dtype = destination.dtype();
  operation.input.assign(&source);
  operation.output.assign(&destination);
  push(stream, operation);
}

Operation* Streams::next_started_call() {
  while (!movable_.empty()) {
    const int index = movable_.back();
    movable_.pop_back();
    Stream& stream = streams_[index];
    Operation& operation = *stream.front;
    if (operation.kind == Operation::Kind::call) {
      operation.started = true;
      return &operation;
    }
    if (operation.kind == Operation::Kind::wait && !reached(operation.awaited)) {
      stream.next_dependant = std::exchange(streams_[operation.awaited.queue].first_dependant, index);
      continue;
    }
    if (operation.kind == Operation::Kind::copy) copy(operation.input, operation.output);
    if (operation.kind == Operation::Kind::blend) blend(operation);
    pop(index);
    operations_.release(operation);
  }
  return nullptr;
}

void Streams::finish(Operation& operation) {
  operation.finished = true;
  pop(operation.stream);
}

void Streams::pop(int index) {
  Stream& stream = streams_[index];
  stream.front = stream.front->next;
  if (stream.front != nullptr) movable_.push_back(index);
  if (++stream.done == stream.host_awaits) scheduler_->wake(stream.rank);
  // Those that need a later place than this join the list again.
  for (int other = std::exchange(stream.first_dependant, 0); other != 0;
       other = streams_[other].next_dependant) {
    movable_.push_back(other);
  }
}

const Operation* Streams::holding_call(int stream) const {
  const Operation* front = streams_[stream].front;
  while (front != nullptr && front->kind == Operation::Kind::wait)
    front = streams_[front->awaited.queue].front;
  return front;
}

}  // namespace hangfuzz::sim
