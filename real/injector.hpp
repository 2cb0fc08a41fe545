// On a real rank a pause is a sleep of 1 s, and another order of the ranks is a head start for the last.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/real/recorder.hpp"

namespace hangfuzz::real {

// Makes a plan's choices on a real rank, and keeps the loop's time, since some choices are delays.
class Injector {
 public:
  // See Options::time_scale.
  Injector(const detail::Placement& placement, std::vector<Choice> choices, std::optional<double> time_scale,
           Recorder& recorder);

  [[nodiscard]] std::span<const Choice> choices() const { return choices_; }
  Value vary(const Point& point, Offer offer, const Site& site);
  void before_start();
  void before_call(const Site& site);
  // Injected delays stay well under every timeout given here.
  void respect(double timeout) { shortest_timeout_ = std::min(shortest_timeout_, timeout); }

  [[nodiscard]] double now() const { return recorder_->now() / time_scale_.value_or(1); }
  void sleep(double seconds) const;
  void elapse(double seconds) const;

 private:
  [[nodiscard]] double longest_delay() const;

  detail::Placement placement_;
  std::vector<Choice> choices_;
  std::optional<double> time_scale_;
  Recorder* recorder_;
  double shortest_timeout_ = unlimited;
  std::map<std::string, std::uint64_t, std::less<>> visits_;  // Of the points that a choice names.
};

}  // namespace hangfuzz::real
