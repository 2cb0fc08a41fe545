#include "hangfuzz/loop/points.hpp"

namespace hangfuzz::detail {

void Driver::race(const Site& site) {
  // Real ranks cannot tell when the others have gone as far as they can, so they give them time.
  constexpr double seconds = 1;
  if (std::get<bool>(vary(points::pause, {false, false, true}, site))) sleep(seconds, site);
}

void offer_delay(Driver& driver, const Site& site) {
  // The simulator lowers this bound once it has seen every group's timeout.
  const Offer offer{0.0, 0.0, longest_delay(default_timeout(driver.placement().backend))};
  const double seconds = std::get<double>(driver.vary(points::late_clock, offer, site));
  if (seconds > 0) driver.sleep(seconds, site);
}

}  // namespace hangfuzz::detail
