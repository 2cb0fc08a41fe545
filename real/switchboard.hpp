#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/real/link.hpp"
#include "hangfuzz/real/rank_report.hpp"

namespace hangfuzz::real {

// The hub's end of the links: it admits the ranks, serves the store, and keeps each rank's latest report.
class Switchboard {
 public:
  struct Seat {
    std::optional<Link> link{};  // Empty until the rank has said hello.
    std::string machine{};
    std::optional<RankReport> report{};
    bool asked = false;  // It owes a report.

    [[nodiscard]] bool lost() const { return link && !link->is_open(); }
    [[nodiscard]] bool finished() const { return report && report->record.state == HostState::finished; }
  };

  // Ranks come through `listener` or admit(), and must name the same `job`.
  Switchboard(int world_size, std::string job, Descriptor listener = Descriptor{});
  void admit(Descriptor socket);

  // Serves the ranks until `done` holds, and returns false if the deadline comes first.
  bool serve(Clock::time_point deadline, const std::function<bool()>& done);
  // Tells each rank its place on its machine, and lets it begin.
  void start();
  // Asks the ranks that can have news for a report, and waits some seconds for them.
  void gather(double patience);
  // Ends the job: each rank prints the reason, if there is one, and exits with the status. It waits
  // for them to go.
  void dismiss(int status, const std::string& reason, double patience);

  [[nodiscard]] const std::vector<Seat>& seats() const { return seats_; }
  // Whether a rank has had a long wait since this was last asked.
  bool take_long_wait() { return std::exchange(long_wait_, false); }

 private:
  void greet(Link& link);
  [[nodiscard]] std::string objection_to(const Message& hello) const;
  void receive(Seat& seat);
  void handle(Seat& seat, Message message);
  void publish(const std::string& key, std::string value);

  std::string job_;
  Descriptor listener_;
  std::list<Link> strangers_;
  std::vector<Seat> seats_;
  std::map<std::string, std::string> store_;
  std::multimap<std::string, Seat*> awaiting_;
  bool long_wait_ = false;
};

}  // namespace hangfuzz::real
