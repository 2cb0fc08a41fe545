#include "hangfuzz/sim/streams.hpp"

namespace hangfuzz::sim {
namespace {

void execute(const Kernel& kernel) {
  std::byte* target = kernel.output.write();
  if (kernel.kind == StreamEntry::Kind::copy) {
    move_bytes(target, kernel.input.read(), kernel.input.bytes);
  } else {
    detail::blend(kernel.weights, kernel.dtype, target, kernel.input.read(),
                  kernel.output.bytes / size_of(kernel.dtype));
  }
}

}  // namespace

void Streams::reset() {
  operations_.release_all();
  kernels_.release_all();
  waits_.release_all();
  streams_.assign(1, {});
  movable_.clear();
}

int Streams::create(int rank, int device) {
  streams_.push_back({.rank = rank, .device = device});
  return static_cast<int>(streams_.size()) - 1;
}

detail::Ticket Streams::append(int stream, StreamEntry& entry) {
  Stream& queue = streams_[stream];
  entry.next = nullptr;
  if (queue.front == nullptr) {
    queue.front = &entry;
    movable_.push_back(stream);
  } else {
    queue.back->next = &entry;
  }
  queue.back = &entry;
  return {stream, ++queue.queued};
}

void Streams::push_pending_wait(int stream, Ticket ticket) {
  StreamWait& wait = waits_.take();
  wait.kind = StreamEntry::Kind::wait;
  wait.awaited = ticket;
  append(stream, wait);
}

Kernel& Streams::push_kernel(int stream, StreamEntry::Kind kind, const Buffer& source,
                             const Buffer& destination) {
  Kernel& kernel = kernels_.take();
  kernel.kind = kind;
  kernel.dtype = destination.dtype();
  kernel.input.assign(&source);
  kernel.output.assign(&destination);
  append(stream, kernel);
  return kernel;
}

void Streams::push_copy(int stream, const Buffer& source, const Buffer& destination) {
  push_kernel(stream, StreamEntry::Kind::copy, source, destination);
}

void Streams::push_blend(int stream, const detail::Blend& weights, const Buffer& source,
                         const Buffer& destination) {
  push_kernel(stream, StreamEntry::Kind::blend, source, destination).weights = weights;
}

Operation* Streams::next_started_call() {
  while (!movable_.empty()) {
    const int index = movable_.back();
    movable_.pop_back();
    Stream& stream = streams_[index];
    if (stream.front->kind == StreamEntry::Kind::call) {
      auto& operation = static_cast<Operation&>(*stream.front);
      operation.started = true;
      return &operation;
    }
    if (stream.front->kind != StreamEntry::Kind::wait) {
      auto& kernel = static_cast<Kernel&>(*stream.front);
      execute(kernel);
      pop(index);
      kernels_.release(kernel);
    } else if (auto& wait = static_cast<StreamWait&>(*stream.front); reached(wait.awaited)) {
      pop(index);
      waits_.release(wait);
    } else {
      stream.next_dependant = std::exchange(streams_[wait.awaited.queue].first_dependant, index);
    }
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
  const StreamEntry* front = streams_[stream].front;
  while (front != nullptr && front->kind == StreamEntry::Kind::wait)
    front = streams_[static_cast<const StreamWait*>(front)->awaited.queue].front;
  // A kernel is at the front only if it ran out of memory.
  return front != nullptr && front->kind == StreamEntry::Kind::call ? static_cast<const Operation*>(front)
                                                                    : nullptr;
}

}  // namespace hangfuzz::sim
