#include "hangfuzz/script/remarks.hpp"

#include <string>

namespace hangfuzz::script {

void take_remark(Rank& rank, const std::vector<Site>& sites, std::string_view verb, Message& remark) {
  detail::Driver& driver = rank.driver();
  detail::Simulation& simulation = *driver.simulation();
  const auto read_site = [&] { return sites.at(remark.number<std::size_t>()); };
  if (verb == "replica") {
    driver.report_replica({.name = std::string{remark.text()},
                           .digest = remark.number<std::uint64_t>(),
                           .site = read_site(),
                           .declared = false,
                           .history = remark.number<std::uint64_t>(),
                           .last_calls = remark.number<std::uint64_t>()});
  } else if (verb == "contribution") {
    simulation.report_contribution({.rank = rank.id(),
                                    .call = {.op = remark.name<Op>(), .site = read_site()},
                                    .order = remark.number<std::uint64_t>(),
                                    .contents = remark.number<std::uint64_t>()});
  } else if (verb == "retract") {
    simulation.retract(remark.text());
  } else if (verb == "lines") {
    while (!remark.at_end()) {
      const Site site{intern(remark.text()), remark.number<std::uint32_t>()};
      const std::string_view holds = remark.text();
      simulation.watch_line(site, holds, remark.flag());
    }
  } else if (verb == "note") {
    simulation.note(std::string{remark.text()});
  } else if (verb == "step") {
    simulation.begin_step();
  } else if (verb == "leaving") {
    const Site site = read_site();
    std::string error{remark.text()};
    simulation.leave_because_of(std::move(error), site, std::string{remark.text()});
  } else if (verb == "failed_after_short_epoch") {
    simulation.suspect_short_epochs();
  } else if (verb == "doubt") {
    simulation.doubt(std::string{remark.text()});
  } else {
    Message::garbled();
  }
}

}  // namespace hangfuzz::script
