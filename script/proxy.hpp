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
#include "hangfuzz/script/agreements.hpp"
#include "hangfuzz/script/processes.hpp"
#include "hangfuzz/script/shape_only_payloads.hpp"
#include "hangfuzz/script/training.hpp"

namespace hangfuzz::script {

// What the ranks of one run share.
struct RunState {
  std::set<std::string> imported{};  // Library modules that were not warm.
  ShapeOnlyPayloads::Open shape_only{};
  Agreements agreements{};
  Training training{};
  bool joined_a_group = false;
  int sleeping = 0;  // Ranks.
  // Answers the requests that are about the job's processes and files, which the script's host knows.
  std::function<Message(Rank&, Child&, std::string_view verb, const Site&, Message& request)> handle_job{};
  std::function<void(double)> on_time = [](double /*seconds*/) {};  // Before a rank is told the time.
  bool shortened_an_epoch = false;
};

class Proxy {
 public:
  Proxy(Rank& rank, Child& process, RunState& run, const Settings& settings);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  // Returns when the process has run its program to the end.
  void serve();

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
  };
  struct Submission;
  static constexpr std::int64_t any_call = std::numeric_limits<std::int64_t>::max();

  // Each returns its answer, or nothing if the process does not wait for one.
  using Answer = std::optional<Message>;
  Answer handle(std::string_view verb, Message& request);
  Answer handle_call(std::string_view verb, Message& request);
  void take_notice(std::string_view verb, Message& notice);

  Message join_group(Message& request);
  Message submit(Message& request);
  void read_call(Message& request, Submission& submission);
  Buffer read_buffer(Message& request, const Call& call, std::optional<std::int64_t>& payload);
  void offer_debugger(const Call& call, int group);
  [[noreturn]] void fail(Message& report);

  // Tells the process the time and which of its calls have completed.
  // Calls with shape-only payloads are kept back from `before` on.
  void send(std::string_view kind, const Message& values, std::int64_t before = any_call);
  // Has the process act while it waits for an answer.
  void interrupt(std::string_view kind, const Message& values, std::int64_t before = any_call);
  void fill(std::int64_t call);
  const Site& read_site(Message& request) const { return sites_.at(request.number<std::size_t>()); }

  Rank& rank_;
  detail::Driver& driver_;
  detail::Simulation& simulation_;
  Child& process_;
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
