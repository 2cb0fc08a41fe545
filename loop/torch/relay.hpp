// Not public. LibTorch keeps grad mode, autocast and autograd's queue per thread, which fibers would share.
// So a simulated LibTorch rank gets a thread, and its fiber makes the thread's calls. Only one of them runs
// at a time, so runs stay deterministic.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "hangfuzz/loop/torch/forwarding_driver.hpp"

namespace hangfuzz::detail {

// What LibTorch keeps per process, and each rank must have to itself.
class ProcessState {
 public:
  virtual ~ProcessState() = default;
  virtual void restore() = 0;
  virtual void save() = 0;
};

class Relay final : public ForwardingDriver {
 public:
  Relay(Driver& simulated, ProcessState& state) : ForwardingDriver(simulated), state_(&state) {}

  // Call it on the rank's fiber. It runs `body` on a new thread, and throws what that throws.
  void run(const std::function<void()>& body);

  Ticket submit(const Request& request, Mode mode) override;
  Ticket submit_batch(std::span<const Request> requests) override;
  void wait(Ticket ticket, const Site& site) override;
  void select_stream(int device, std::int64_t stream) override;
  void synchronize(Ticket ticket, const Site& site) override;
  void drain() override;

  // Whether the host has gone on past a call that it could not wait for.
  [[nodiscard]] bool has_run_ahead() const { return ran_ahead_at_.has_value(); }
  // These spare most operators a trip to the simulator, which has the last word.
  [[nodiscard]] bool has_open_calls() const { return !lent_.empty(); }
  [[nodiscard]] bool may_be_in_use(const Buffer& view) const;

 private:
  enum class Side : std::uint8_t { fiber, thread };

  // A tensor's memory in an asynchronous call that has not been waited for.
  struct Lent {
    Ticket ticket;
    const std::byte* begin;
    const std::byte* end;
  };

  void lend(const Request& request, Ticket ticket);
  void take_back(Ticket ticket);
  void hand_to(Side side);
  void await_turn(Side side);
  void deliver(const std::function<void()>& call) override;
  void await_values(Ticket ticket, const Site& site);

  ProcessState* state_;
  std::thread::id body_thread_;
  std::mutex caller_;  // Held by the thread whose call is being made.
  std::mutex mutex_;
  std::condition_variable turn_changed_;
  Side turn_ = Side::thread;
  const std::function<void()>* call_ = nullptr;  // Null once the thread is done.
  std::exception_ptr error_;
  std::optional<Site> ran_ahead_at_;
  std::vector<Lent> lent_;
};

}  // namespace hangfuzz::detail
