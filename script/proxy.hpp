// Stands in for one Python process: makes its calls on the rank's driver, and answers it.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "hangfuzz/loop/rank.hpp"
#include "hangfuzz/script/lone_work.hpp"
#include "hangfuzz/script/rank_process.hpp"
#include "hangfuzz/script/restart.hpp"
#include "hangfuzz/script/shape_only_payloads.hpp"
#include "hangfuzz/script/shared_choices.hpp"
#include "hangfuzz/script/training.hpp"

namespace hangfuzz::script {

// What the ranks of one run share.
struct RunState {
  std::set<std::string> imported{};  // Library modules that were not warm.
  ShapeOnlyPayloads::Open shape_only{};
  SharedChoices choices{};
  Training training{};
  LoneWork lone_work{};
  bool joined_a_group = false;
  bool has_gap = false;          // A call was refused or never made, which may be the one that joins.
  int sleeping = 0;              // Ranks.
  Restarts* restarts = nullptr;  // Null if the job cannot be restarted.
  std::function<bool(Message&)> is_refusal{};                       // See restart.hpp.
  std::function<void(double)> on_time = [](double /*seconds*/) {};  // Before a rank is told the time.
  bool shortened_an_epoch = false;
};

// Makes a stream current for one request. Python names the stream each time.
class OnStream {
 public:
  OnStream(detail::Simulation& simulation, Message& request)
      : simulation_(simulation), device_(request.number()), stream_(request.number<std::int64_t>()) {
    if (stream_ != 0) simulation_.select_stream(device_, stream_);
  }
  OnStream(const OnStream&) = delete;
  OnStream& operator=(const OnStream&) = delete;
  ~OnStream() {
    if (stream_ != 0) simulation_.select_stream(device_, 0);
  }

  [[nodiscard]] int device() const { return device_; }

 private:
  detail::Simulation& simulation_;
  int device_;
  std::int64_t stream_;
};

class Proxy {
 public:
  Proxy(Rank& rank, RankProcess& process, RunState& run, const Settings& settings);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  // Returns when the process has run its program to the end.
  void serve();

  // For the handlers in verbs.cpp.
  Rank& rank() { return rank_; }
  RunState& run() { return run_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  RankProcess& process() { return process_; }
  const Site& read_site(Message& request) const { return sites_.at(request.number<std::size_t>()); }
  [[nodiscard]] const Site& site(std::size_t number) const { return sites_.at(number); }
  void add_site(Message& notice);
  void add_segment(Message& notice);
  void add_shape_only_payload(Message& notice);
  Message join_group(const Site& site, Message& request);
  void split_group(const Site& site, Message& request);
  Message submit(const Site& site, Message& request);
  void note_loader() { has_epochs_ = true; }
  [[noreturn]] void fail(const Site& site, Message& report);
  void finish() { finished_ = true; }

 private:
  // A part of the process's payload file.
  struct Segment {
    std::int64_t offset;
    std::int64_t bytes;
    std::shared_ptr<void> memory;
  };
  struct InFlight {
    std::int64_t id;
    detail::Ticket ticket;
    std::vector<std::span<std::byte>> outputs;
  };
  struct Submission;
  static constexpr std::int64_t any_call = std::numeric_limits<std::int64_t>::max();

  void read_call(Message& request, Submission& submission);
  Buffer read_buffer(Message& request, Submission& submission, bool is_input);
  void offer_debugger(const Call& call, int group);

  // Tells the process the time and which of its calls have completed.
  // Calls with shape-only payloads are kept back from `before` on.
  void send(std::string_view kind, const Message& values, std::int64_t before = any_call);
  // Has the process act while it waits for an answer.
  void interrupt(std::string_view kind, const Message& values, std::int64_t before = any_call);
  void fill(std::int64_t call);

  Rank& rank_;
  detail::Driver& driver_;
  detail::Simulation& simulation_;
  RankProcess& process_;
  RunState& run_;
  const Settings& settings_;
  ShapeOnlyPayloads shape_only_{run_.shape_only, rank_.id()};
  std::vector<Site> sites_;
  std::vector<detail::Membership*> groups_;
  std::vector<Segment> segments_;
  std::vector<InFlight> in_flight_;
  std::map<std::tuple<int, Op, int>, std::uint64_t> sequences_;  // Counted only to find a breakpoint.
  std::shared_ptr<Proxy*> self_;                                 // Calls in flight can outlive this.
  bool finished_ = false;
  bool has_epochs_ = false;  // Whether --short-epochs has a hold on its data.
};

}  // namespace hangfuzz::script
