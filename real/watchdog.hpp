#pragma once

#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "hangfuzz/real/key_values.hpp"
#include "hangfuzz/real/link.hpp"
#include "hangfuzz/real/recorder.hpp"
#include "hangfuzz/real/signals.hpp"

namespace hangfuzz::real {

// A rank's end of the link to the hub. Its thread watches the record for calls that wait too long, answers
// the hub, and ends the process when the job has failed, whatever the rank is stuck in.
class Watchdog final : public KeyValues {
 public:
  Watchdog(int rank, Link link, Recorder& recorder);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() override;

  void set(const std::string& key, const std::string& value) override;
  std::optional<std::string> find(const std::string& key) override;
  std::string await(const std::string& key) override;
  std::int64_t add(const std::string& key, std::int64_t amount) override;

  // The transport must outlive the watchdog.
  void watch(Transport& transport) { transport_ = &transport; }

  // These tell the hub, and hold the calling thread until the process ends.
  [[noreturn]] void fail(Trouble trouble, const std::string& message);
  [[noreturn]] void crash(const std::string& error, const Site& site);
  // Aborted calls return with garbage, which the loop must not see.
  void hold_if_stopping() const;

  // Tells the hub, and returns only when all ranks have finished with nothing found.
  void finish();

 private:
  void run();
  void handle(Message message);
  void inspect();
  void look_at_signals();
  void sweep(double patience);
  void raise(Trouble trouble, const std::string& message);
  void record_crash(const std::string& error, const Site& site);
  void send_report();
  void send(const Message& message);
  std::optional<std::string> request(const Message& message);
  [[noreturn]] void stop(int status, const std::string& reason);

  int rank_;
  Link link_;
  Recorder* recorder_;
  SignalTrap signals_{true};
  std::atomic<Transport*> transport_{nullptr};
  std::atomic<bool> stopping_{false};
  std::atomic<double> alarmed_at_{unlimited};
  bool told_of_fault_ = false;
  bool told_of_request_ = false;
  bool told_of_wait_ = false;
  std::future<void> sweeping_;

  std::mutex reporting_;  // Keeps an older report from overtaking a newer.
  std::mutex sending_;
  std::mutex requesting_;  // One request to the store at a time.
  std::mutex mutex_;       // For the next two.
  std::optional<Message> reply_;
  bool dismissed_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

// "hangfuzz: rank 2: REASON" on standard error, in one write.
void tell_user(int rank, const std::string& reason);

}  // namespace hangfuzz::real
