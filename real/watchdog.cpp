#include "hangfuzz/real/watchdog.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <limits>
#include <utility>

#include "hangfuzz/trace/number.hpp"

namespace hangfuzz::real {
namespace {

using Kind = Message::Kind;

constexpr double tick = 0.05;
// A call that has waited this long makes the hub look for a disagreement, which no more waiting would cure.
constexpr double worth_a_look = 2;
// After an alarm, a hub that says nothing for this long is taken for lost.
constexpr double hub_patience = 120;
constexpr double abort_patience = 5;

[[noreturn]] void hold() {
  while (true) pause();
}

std::string describe(const Call& call) {
  return fmt::format("{}{}{}", name_of(call.op), call.site.known() ? " at " : "", to_string(call.site));
}

}  // namespace

void tell_user(int rank, const std::string& reason) {
  const std::string line = fmt::format("hangfuzz: rank {}: {}\n", rank, reason);
  [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), line.size());
}

Watchdog::Watchdog(int rank, Link link, Recorder& recorder)
    : rank_(rank), link_(std::move(link)), recorder_(&recorder), thread_([this] { run(); }) {}

// Only finish() lets the rank get here, and the thread has then returned.
Watchdog::~Watchdog() { thread_.join(); }

void Watchdog::set(const std::string& key, const std::string& value) { request({Kind::set, {key, value}}); }

std::optional<std::string> Watchdog::find(const std::string& key) { return request({Kind::find, {key}}); }

std::string Watchdog::await(const std::string& key) { return request({Kind::await, {key}}).value_or(""); }

std::int64_t Watchdog::add(const std::string& key, std::int64_t amount) {
  const auto sum =
      parse_number<std::int64_t>(request({Kind::add, {key, std::to_string(amount)}}).value_or(""));
  if (!sum) throw std::invalid_argument{"it does not hold a whole number"};
  return *sum;
}

std::optional<std::string> Watchdog::request(const Message& message) {
  const std::scoped_lock one_at_a_time{requesting_};
  send(message);
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return reply_.has_value(); });
  auto reply = std::exchange(reply_, std::nullopt);
  if (!reply || reply->fields.empty()) return std::nullopt;
  return std::move(reply->fields.front());
}

void Watchdog::send(const Message& message) {
  const std::scoped_lock lock{sending_};
  link_.send(message);
  link_.flush(seconds_from_now(hub_patience));
}

void Watchdog::send_report() {
  const std::scoped_lock lock{reporting_};
  const RankReport report = recorder_->report();
  if (report.raises_alarm() && alarmed_at_ == unlimited) alarmed_at_ = recorder_->now();
  send({Kind::report, {encode(report)}});
}

// The first trouble stands, since the later ones tend to follow from it.
void Watchdog::raise(Trouble trouble, const std::string& message) {
  bool is_first = false;
  recorder_->amend([&](RankReport& report) {
    is_first = report.trouble == Trouble::none;
    if (!is_first) return;
    report.trouble = trouble;
    report.message = message;
  });
  if (is_first) send_report();
}

void Watchdog::record_crash(const std::string& error, const Site& site) {
  recorder_->stand(HostState::crashed, {.op = Op::crash, .site = site});
  recorder_->amend([&](RankReport& report) {
    if (report.record.error.empty()) report.record.error = error;
  });
  send_report();
}

void Watchdog::fail(Trouble trouble, const std::string& message) {
  raise(trouble, message);
  hold();
}

void Watchdog::crash(const std::string& error, const Site& site) {
  record_crash(error, site);
  hold();
}

void Watchdog::hold_if_stopping() const {
  if (stopping_) hold();
}

void Watchdog::finish() {
  static_cast<void>(std::fflush(nullptr));
  recorder_->stand(HostState::finished, {.op = Op::exit});
  send_report();
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return dismissed_; });
}

void Watchdog::run() {
  auto next_inspection = seconds_from_now(tick);
  while (true) {
    if (auto message = link_.await(std::numeric_limits<std::size_t>::max(), next_inspection)) {
      if (message->kind == Kind::stop && message->number(0) == 0) break;
      handle(*std::move(message));
    } else if (!link_.is_open()) {
      stop(1, "the watchdog beside rank 0 is gone: it was killed, or its machine was lost");
    }
    if (Clock::now() < next_inspection) continue;
    inspect();
    next_inspection = seconds_from_now(tick);
  }
  if (sweeping_.valid()) sweeping_.wait();
  const std::scoped_lock lock{mutex_};
  dismissed_ = true;
  changed_.notify_all();
}

void Watchdog::handle(Message message) {
  if (message.kind == Kind::stop) {
    stop(static_cast<int>(message.number(0).value_or(1)), message.fields.size() > 1 ? message.fields[1] : "");
  } else if (message.kind == Kind::ask) {
    sweep(SignalTrap::fault() == 0 ? 1 : tick);
    look_at_signals();
    send_report();
  } else if (message.kind == Kind::reply) {
    const std::scoped_lock lock{mutex_};
    reply_ = std::move(message);
    changed_.notify_all();
  }
}

// On a thread of its own, since a call into the library can block on a lock that a stuck thread holds.
void Watchdog::sweep(double patience) {
  Transport* transport = transport_;
  if (transport == nullptr) return;
  const auto deadline = seconds_from_now(patience);
  if (sweeping_.valid() && sweeping_.wait_until(deadline) != std::future_status::ready) return;
  sweeping_ = std::async(std::launch::async, [this, transport] {
    try {
      transport->check();
      recorder_->sweep(Recorder::Sweep::all);
    } catch (const TransportError& error) {
      raise(Trouble::transport, error.what());
    }
  });
  sweeping_.wait_until(deadline);
}

void Watchdog::look_at_signals() {
  if (SignalTrap::fault() != 0 && !std::exchange(told_of_fault_, true)) {
    record_crash(fmt::format("killed by {}", signal_name(SignalTrap::fault())), Site::unknown());
  }
  if (SignalTrap::request() != 0 && !std::exchange(told_of_request_, true)) {
    recorder_->amend([](RankReport& report) { report.signal = SignalTrap::request(); });
    raise(Trouble::signal, fmt::format("killed by {}", signal_name(SignalTrap::request())));
  }
}

void Watchdog::inspect() {
  sweep(0);
  look_at_signals();
  const Recorder::Waiting waiting = recorder_->waiting();
  if (waiting.overdue) raise(Trouble::overdue, describe(*waiting.overdue));
  const bool is_long = waiting.longest > worth_a_look;
  if (is_long && !told_of_wait_) send({Kind::waiting});
  told_of_wait_ = is_long;

  if (recorder_->now() - alarmed_at_ > hub_patience) {
    const RankReport report = recorder_->report();
    stop(1, fmt::format("rank 0's machine does not answer, so there is no diagnosis of this: {}",
                        report.record.error.empty() ? report.message : report.record.error));
  }
}

void Watchdog::stop(int status, const std::string& reason) {
  stopping_ = true;
  if (!reason.empty()) tell_user(rank_, reason);
  // Flushing and aborting can both block on what the stuck rank holds.
  std::thread{[status] {
    std::this_thread::sleep_for(std::chrono::duration<double>{abort_patience});
    _exit(status);
  }}.detach();
  static_cast<void>(std::fflush(stdout));
  if (Transport* transport = transport_) transport->abort();
  if (SignalTrap::fault() == 0) _exit(status);
  SignalTrap::release_fault();  // Its thread ends the process, and leaves a core dump if those are on.
  hold();
}

}  // namespace hangfuzz::real
