#include "hangfuzz/loop/torch/relay.hpp"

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
    error_ = attempt([&] {
      state_->restore();
      body();
    });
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
  return ticket;
}

void Relay::wait(Ticket ticket, const Site& site) {
  ForwardingDriver::wait(ticket, site);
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
