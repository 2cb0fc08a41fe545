// How a simulated rank uses the store, and races the others to it.
#include <fmt/core.h>

#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/sim/engine.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/number.hpp"

namespace hangfuzz::sim {
namespace {

// An adapter's own use of the store is no progress of a loop that polls.
bool is_own_key(std::string_view key) { return key.starts_with("hangfuzz/batch"); }

}  // namespace

void SimulatedRank::race(const Site& site) {
  // Holding back one more look at what is not there yet would change nothing, and there are thousands.
  if (is_polling() && same_line(site, last_race_)) return;
  last_race_ = site;
  Races& races = engine_->races;
  const double deadline =
      engine_->scheduler.now() + detail::longest_delay(engine_->groups.shortest_timeout());
  for (;;) {
    if (engine_->options.list_races) engine_->race_offers.push_back({placement_.rank, pause_offers_++});
    if (!std::get<bool>(vary(detail::points::pause, {false, false, true}, site))) break;
    const std::uint64_t accesses = races.accesses();
    races.hold(placement_.rank, deadline);
    suspend_at({.site = &site}, HostState::running, {});
    if (races.accesses() == accesses) {
      engine_->futile_pause = true;
      break;
    }
  }
  races.count_access();
}

void SimulatedRank::store_set(std::string_view key, std::string_view value) {
  engine_->store.insert_or_assign(std::string{key}, value);
  const auto [first, last] = engine_->store_waiters.equal_range(key);
  for (auto waiter = first; waiter != last; ++waiter) engine_->scheduler.wake(waiter->second);
}

std::optional<std::string> SimulatedRank::store_get(std::string_view key, const Site& site) {
  pace_polling(site);
  const auto found = engine_->store.find(key);
  const bool is_set = found != engine_->store.end();
  if (is_own_key(key) ? is_set : count_poll(is_set)) return found->second;
  return std::nullopt;
}

std::int64_t SimulatedRank::store_add(std::string_view key, std::int64_t amount) {
  // Adding 0 is how a counter is polled.
  if (amount == 0) pace_polling(Site::unknown());
  if (!is_own_key(key)) count_poll(amount != 0);
  const auto found = engine_->store.find(key);
  const auto before = found == engine_->store.end() ? 0 : parse_counter(found->second);
  if (!before)
    throw RankError{fmt::format("the store's key '{}' does not hold a number", key), Site::unknown()};
  const auto sum =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(*before) + static_cast<std::uint64_t>(amount));
  store_set(key, std::to_string(sum));
  return sum;
}

bool SimulatedRank::await_key(std::string_view key, std::optional<double> patience, const Site& site) {
  if (engine_->store.contains(key)) return true;
  engine_->count_step(placement_.rank, site);
  const auto entry = engine_->store_waiters.emplace(key, placement_.rank);
  suspend_at({.op = Op::store_wait, .site = &site}, HostState::blocked, patience);
  engine_->store_waiters.erase(entry);
  return engine_->store.contains(key);
}

void SimulatedRank::store_wait(std::string_view key, const Site& site) {
  store_deadline_ = engine_->scheduler.now() + detail::default_timeout(placement_.backend);
  // The key may be erased again before this rank gets to look.
  while (!await_key(key, {}, site) && !engine_->scheduler.halted()) {
  }
  store_deadline_.reset();
}

bool SimulatedRank::store_wait_for(std::string_view key, double patience, const Site& site) {
  engine_->groups.note_own_timeout(patience);
  return await_key(key, patience, site);
}

void SimulatedRank::wait_for_ever(const Site& site) {
  while (!engine_->scheduler.halted())
    suspend_at({.op = Op::outside_wait, .site = &site}, HostState::blocked, {});
}

bool SimulatedRank::store_erase(std::string_view key) { return engine_->store.erase(std::string{key}) != 0; }

std::vector<std::string> SimulatedRank::store_keys() const {
  std::vector<std::string> keys;
  keys.reserve(engine_->store.size());
  for (const auto& entry : engine_->store) keys.push_back(entry.first);
  return keys;
}

}  // namespace hangfuzz::sim
