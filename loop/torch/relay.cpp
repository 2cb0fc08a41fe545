#include "hangfuzz/loop/torch/relay.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::detail {
namespace {

std::exception_ptr attempt(const std::function<void()>& action) {
  try {
    action();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

void Relay::hand_to(Side side) {
  const std::scoped_lock lock{mutex_};
  turn_ = side;
  turn_changed_.notify_one();
}

void Relay::await_turn(Side side) {
  std::unique_lock lock{mutex_};
  turn_changed_.wait(lock, [&] { return turn_ == side; });
}

void Relay::run(const std::function<void()>& body) {
  std::thread thread{[&] {
    body_thread_ = std::this_thread::get_id();
    const std::exception_ptr error = attempt([&] {
      state_->restore();
      body();
    });
    const std::scoped_lock last_turn{caller_};  // A detached thread may be in a call.
    error_ = error;
    call_ = nullptr;
    hand_to(Side::fiber);
  }};
  for (await_turn(Side::fiber); call_ != nullptr; await_turn(Side::fiber)) {
    error_ = attempt(*call_);
    hand_to(Side::thread);
  }
  thread.join();
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void Relay::deliver(const std::function<void()>& call) {
  // The rank's threads may take turns. The simulator refuses a call that overlaps another, as not its own
  // thread's.
  const std::unique_lock turn{caller_, std::try_to_lock};
  if (!turn) return call();
  state_->save();
  call_ = &call;
  hand_to(Side::fiber);
  await_turn(Side::thread);
  state_->restore();
  if (!error_) return;
  try {
    std::rethrow_exception(std::exchange(error_, nullptr));
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    // The run is over, and the rank is to be unwound. If it already is, this call is a destructor's.
    // Another thread of the rank's would end the process by throwing.
    if (std::uncaught_exceptions() == 0 && std::this_thread::get_id() == body_thread_) throw;
  }
}

// LibTorch computes on the CPU at once, where a GPU would queue the work behind the call. So the host waits
// for the call, unless nothing can move without it.
void Relay::await_values(Ticket ticket, const Site& site) {
  if (placement().backend != Backend::nccl) return;
  if (!settle(ticket, site) && !ran_ahead_at_) ran_ahead_at_ = site;
}

Ticket Relay::submit(const Request& request, Mode mode) {
  const Ticket ticket = ForwardingDriver::submit(request, mode);
  if (mode == Mode::blocking) await_values(ticket, request.call.site);
  if (mode == Mode::async) lend(request, ticket);
  return ticket;
}

Ticket Relay::submit_batch(std::span<const Request> requests) {
  const Ticket ticket = ForwardingDriver::submit_batch(requests);
  for (const Request& request : requests) lend(request, ticket);
  return ticket;
}

void Relay::lend(const Request& request, Ticket ticket) {
  constexpr std::size_t max_kept = 64;
  for (const Buffer* buffer : {request.input, request.output}) {
    if (buffer == nullptr || !buffer->memory().borrowed) continue;
    if (lent_.size() == max_kept) lent_.erase(lent_.begin());
    const std::byte* begin = buffer->memory().data + buffer->byte_offset();
    lent_.push_back({ticket, begin, begin + buffer->bytes()});
  }
}

void Relay::take_back(Ticket ticket) {
  std::erase_if(lent_, [&](const Lent& lent) {
    return lent.ticket.queue == ticket.queue && lent.ticket.position <= ticket.position;
  });
}

bool Relay::may_be_in_use(const Buffer& view) const {
  const std::byte* begin = view.memory().data;
  return std::ranges::any_of(
      lent_, [&](const Lent& lent) { return lent.begin < begin + view.bytes() && begin < lent.end; });
}

void Relay::synchronize(Ticket ticket, const Site& site) {
  ForwardingDriver::synchronize(ticket, site);
  take_back(ticket);
}

void Relay::wait(Ticket ticket, const Site& site) {
  ForwardingDriver::wait(ticket, site);
  take_back(ticket);
  await_values(ticket, site);
}

void Relay::select_stream(int /*device*/, std::int64_t /*stream*/) {
  throw Unsupported{
      "set_stream in a LibTorch loop: LibTorch's operators would stay on its own current stream"};
}

void Relay::drain() {
  ForwardingDriver::drain();
  if (!ran_ahead_at_) return;
  throw Unsupported{
      "the job finishes only if this rank's host runs ahead of a call, and LibTorch's tensors cannot wait "
      "for "
      "it on a simulated GPU",
      *ran_ahead_at_};
}

}  // namespace hangfuzz::detail
