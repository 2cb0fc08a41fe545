#include "hangfuzz/script/snapshots.hpp"

#include <algorithm>
#include <limits>

namespace hangfuzz::script {
namespace {

constexpr std::uint64_t any = std::numeric_limits<std::uint64_t>::max();
// For each rank. Each holds the memory that the rank went on to change.
constexpr std::ptrdiff_t max_of_set_up = 8;
constexpr std::ptrdiff_t max_of_steps = 4;

// Whether the rank has yet to come to the tests that the plan turns, and has the code to turn them.
bool can_turn(Snapshots::Snapshot& snapshot, const ProcessSpec& spec) {
  Message question = Message::of("suits");
  for (const std::string& point : spec.planned) question.add(point);
  snapshot.channel.send(question);
  auto answer = snapshot.channel.receive();
  return answer && answer->flag();
}

void tidy(Snapshots::OfRank& rank) {
  std::erase_if(rank, [](Snapshots::Snapshot& snapshot) {
    if (snapshot.misses >= 4 && 4 * snapshot.misses > 3 * snapshot.uses) return true;
    if (!std::exchange(snapshot.has_child, false)) return false;
    snapshot.channel.send(Message::of("reset"));
    return !snapshot.channel.receive();
  });
}

}  // namespace

void Snapshots::begin_run(int world_size, bool is_plain, bool is_restart) {
  if (is_restart && !files_.lend()) throw Unsupported{"the files of a job that was killed could not be kept"};
  files_.begin_run();
  for (auto& [size, ranks] : by_world_size_) {
    for (OfRank& rank : ranks) tidy(rank);
  }
  ++runs_;
  is_first_run_ = is_plain && run_plainly_.insert(world_size).second;
  if (std::exchange(starting_again_, false)) return;
  misses_ = 0;
  latest_ = {any, any};
}

Snapshots::OfRank& Snapshots::of_rank(const ProcessSpec& spec) {
  const detail::Placement& place = spec.placement;
  return by_world_size_.try_emplace(place.world_size, place.world_size).first->second.at(place.rank);
}

Snapshots::Snapshot* Snapshots::find(const ProcessSpec& spec, std::uint64_t max_steps) {
  OfRank& rank = of_rank(spec);
  for (auto snapshot = rank.rbegin(); snapshot != rank.rend(); ++snapshot) {
    if (snapshot->position > latest_ || snapshot->position.steps > max_steps ||
        snapshot->turns_tests != spec.turns_tests() || (snapshot->turns_tests && !can_turn(*snapshot, spec)))
      continue;
    ++snapshot->uses;
    snapshot->last_run = runs_;
    return &*snapshot;
  }
  return nullptr;
}

void Snapshots::add(const ProcessSpec& spec, Snapshot snapshot) {
  OfRank& rank = of_rank(spec);
  const bool is_of_step = snapshot.position.steps != 0;
  const auto is_alike = [&](const Snapshot& other) { return (other.position.steps != 0) == is_of_step; };
  if (std::ranges::count_if(rank, is_alike) >= (is_of_step ? max_of_steps : max_of_set_up)) {
    // The one that this rank came from has been used last, and so stays.
    rank.erase(std::ranges::min_element(
        rank, {}, [&](const Snapshot& other) { return std::pair{!is_alike(other), other.last_run}; }));
  }
  snapshot.last_run = runs_ - 1;
  rank.insert(std::ranges::upper_bound(rank, snapshot.position, {}, &Snapshot::position),
              std::move(snapshot));
}

// What differs for one rank usually does for all, and at about the same place.
void Snapshots::miss(Snapshot* snapshot, Position position) {
  if (snapshot != nullptr) {
    ++snapshot->misses;
    const auto [steps, answers] = snapshot->position;
    position = std::min(position, answers != 0 ? Position{steps, answers - 1} : Position{steps - 1, any});
  }
  // Each miss wastes what the other ranks have computed so far.
  ++misses_;
  latest_ = std::min(position, misses_ < 3 ? latest_ : Position{0, misses_ < 4 ? any : 0});
  starting_again_ = true;
  throw detail::StartAgain{};
}

std::vector<pid_t> Snapshots::processes() const {
  std::vector<pid_t> all;
  for (const auto& [size, ranks] : by_world_size_) {
    for (const OfRank& rank : ranks) {
      for (const Snapshot& snapshot : rank) all.push_back(snapshot.process);
    }
  }
  return all;
}

}  // namespace hangfuzz::script
