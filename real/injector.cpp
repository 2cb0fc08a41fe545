#include "hangfuzz/real/injector.hpp"

#include <limits>
#include <thread>

#include "hangfuzz/loop/points.hpp"

namespace hangfuzz::real {

Injector::Injector(const detail::Placement& placement, std::vector<Choice> choices,
                   std::optional<double> time_scale, Recorder& recorder)
    : placement_(placement), choices_(std::move(choices)), time_scale_(time_scale), recorder_(&recorder) {
  for (const Choice& choice : choices_) visits_.try_emplace(choice.point);
}

double Injector::longest_delay() const {
  return detail::longest_delay(shortest_timeout_) / time_scale_.value_or(1);
}

Value Injector::vary(const Point& point, Offer offer, const Site& site) {
  const auto visits = visits_.find(point.name);
  if (visits == visits_.end()) return offer.real;
  if (point.name == detail::points::late_clock.name) offer.max = longest_delay();
  const std::uint64_t occurrence = visits->second++;
  const Value value = choose(choices_, point, placement_.rank, occurrence, offer);
  if (value == offer.real) return value;
  const Choice choice{std::string{point.name}, keyed_rank(point, placement_.rank), occurrence, value};
  recorder_->amend([&](RankReport& report) {
    report.applied.push_back({choice, std::string{point.kind}, tell(point, choice, offer.real),
                              std::string{point.assumption}, site});
  });
  return value;
}

// Real ranks keep to no order. The nearest thing to another one is that the last rank gets a head start.
void Injector::before_start() {
  const Offer orders{std::int64_t{0}, std::int64_t{0}, std::int64_t{std::numeric_limits<int>::max()}};
  if (vary(detail::points::run_order, orders, Site::unknown()) == orders.real) return;
  const double behind =
      static_cast<double>(placement_.world_size - 1 - placement_.rank) / placement_.world_size;
  sleep(behind * std::min(1.0, longest_delay()));
}

void Injector::before_call(const Site& site) {
  if (choices_.empty()) return;
  sleep(as_number(vary(detail::points::slow_rank, {0.0, 0.0, longest_delay()}, site)));
}

void Injector::sleep(double seconds) const {
  std::this_thread::sleep_until(seconds_from_now(seconds * time_scale_.value_or(1)));
}

void Injector::elapse(double seconds) const {
  if (time_scale_) sleep(seconds);
}

}  // namespace hangfuzz::real
