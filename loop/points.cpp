#include "hangfuzz/loop/points.hpp"

namespace hangfuzz::detail {

void offer_pause(Driver& driver, const Site& site) {
  if (!std::get<bool>(driver.vary(points::pause, {false, false, true}, site))) return;
  if (Simulation* simulation = driver.simulation()) {
    simulation->pause(site);
  } else {
    // Real ranks cannot tell when the others have gone as far as they can, so they give them time.
    constexpr double seconds = 1;
    driver.sleep(seconds, site);
  }
}

}  // namespace hangfuzz::detail
