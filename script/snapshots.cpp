#include "hangfuzz/script/snapshots.hpp"

#include <array>
#include <limits>

#include "hangfuzz/sandbox/image.hpp"
#include "hangfuzz/script/memory.hpp"
#include "hangfuzz/script/verbs.hpp"

namespace hangfuzz::script {
namespace {

// Each miss wastes what the other ranks have computed so far.
constexpr int max_misses_in_a_run = 2;

}  // namespace

// A rank that runs its own code, and so may change the files.
class Snapshots::Bystander : public Child::Observer {
 public:
  explicit Bystander(Snapshots& owner) : owner_(owner) {}
  void before_answer() override { owner_.files_may_have_changed_ = true; }
  bool intercept(Child& /*process*/, const Message& /*message*/) override { return false; }

 private:
  Snapshots& owner_;
};

// A rank of the plain run, which asks for a snapshot whenever it has done enough work to be worth one.
class Snapshots::Recorder : public Child::Observer {
 public:
  Recorder(Snapshots& owner, OfRank& rank, int world_size)
      : owner_(owner), rank_(rank), world_size_(world_size) {}

  void before_answer() override {
    if (recording_) turns_.push_back({.before = look(), .after = nullptr});
    owner_.files_may_have_changed_ = true;
  }

  bool intercept(Child& process, const Message& message) override {
    const std::string_view verb = message.verb();
    if (verb == verbs::snapshot_never) recording_ = false;
    if (recording_ && !turns_.empty() && owner_.files_may_have_changed_) turns_.back().after = look();
    if (verb == verbs::snapshot_take) take(process.channel(), message);
    return verb.starts_with("snapshot.");
  }

 private:
  Files look() {
    Files files = owner_.present_files();
    recording_ = files != nullptr;
    return files;
  }

  void take(Channel& process, Message request) {
    owner_.files_may_have_changed_ = true;  // The turn goes on.
    request.text();
    // At worst each rank goes on to change all the memory that it has filled, in each job of the campaign.
    const std::int64_t needed = request.number<std::int64_t>() * world_size_;
    const bool fits = needed <= memory_room().value_or(MemoryRoom{}).left / 4;
    if (!recording_ || !fits || owner_.files_.unsupported()) {
      process.send(Message::of("no"));
      return;
    }
    auto ends = std::make_optional(Channel::open(0));
    process.send(Message::of("yes"), std::array{ends->second.get()});
    Channel channel = std::move(ends->first);
    ends.reset();
    if (auto ready = channel.receive()) rank_.push_back({std::move(channel), ready->number(), turns_});
  }

  Snapshots& owner_;
  OfRank& rank_;
  int world_size_;
  std::vector<Turn> turns_;
  bool recording_ = true;
};

// A fork of a snapshot.
class Snapshots::Replayer : public Child::Observer {
 public:
  Replayer(Snapshots& owner, Snapshot& snapshot) : owner_(owner), snapshot_(snapshot) {}

  void before_answer() override {
    if (++answers_ <= snapshot_.turns.size()) {
      const Turn& turn = snapshot_.turns[answers_ - 1];
      const Files present = owner_.present_files();
      const bool same = present && (present == turn.before || *present == *turn.before);
      if (!same || (turn.after != turn.before && !owner_.files_.restore(*turn.after, *present)))
        owner_.miss(snapshot_, answers_);
      owner_.known_files_ = turn.after;
    }
    if (answers_ >= snapshot_.turns.size()) owner_.files_may_have_changed_ = true;
  }

  bool intercept(Child& /*process*/, const Message& message) override {
    if (message.verb() == verbs::snapshot_missed) owner_.miss(snapshot_, answers_);
    return false;
  }

 private:
  Snapshots& owner_;
  Snapshot& snapshot_;
  std::size_t answers_ = 0;
};

Snapshots::Files Snapshots::present_files() {
  if (std::exchange(files_may_have_changed_, false)) known_files_ = files_.image(known_files_);
  return known_files_;
}

// What differs for one rank usually does for all, and at about the same turn.
void Snapshots::miss(Snapshot& snapshot, std::size_t turn) {
  ++snapshot.misses;
  max_turns_ = ++misses_ < max_misses_in_a_run ? std::min(turn, snapshot.turns.size()) - 1 : 0;
  starting_again_ = true;
  throw detail::StartAgain{};
}

void Snapshots::tidy(OfRank& rank) {
  std::erase_if(rank, [](Snapshot& snapshot) {
    if (!std::exchange(snapshot.has_child, false)) return false;
    snapshot.channel.send(Message::of("reset"));
    const bool seldom_fits = snapshot.misses >= 4 && 4 * snapshot.misses > 3 * snapshot.uses;
    return !snapshot.channel.receive() || seldom_fits;
  });
}

void Snapshots::begin_run(int world_size, bool is_plain) {
  for (auto& [size, ranks] : by_world_size_) {
    for (OfRank& rank : ranks) tidy(rank);
  }
  recording_ = is_plain && by_world_size_.try_emplace(world_size, world_size).second;
  files_may_have_changed_ = true;
  if (std::exchange(starting_again_, false)) return;
  misses_ = 0;
  max_turns_ = std::numeric_limits<std::size_t>::max();
}

std::unique_ptr<Child> Snapshots::start(Channel& parent, ProcessSpec spec, const Settings& settings,
                                        bool as_usual) {
  const auto ranks = by_world_size_.find(spec.placement.world_size);
  if (ranks == by_world_size_.end() || !as_usual)
    return std::make_unique<Child>(parent, spec, settings, std::make_unique<Bystander>(*this));
  OfRank& rank = ranks->second.at(spec.placement.rank);
  if (recording_) {
    spec.may_snapshot = true;
    return std::make_unique<Child>(parent, spec, settings,
                                   std::make_unique<Recorder>(*this, rank, spec.placement.world_size));
  }
  for (auto snapshot = rank.rbegin(); snapshot != rank.rend(); ++snapshot) {
    if (snapshot->turns.size() > max_turns_) continue;
    snapshot->has_child = true;
    ++snapshot->uses;
    try {
      return std::make_unique<Child>(snapshot->channel, spec, settings,
                                     std::make_unique<Replayer>(*this, *snapshot));
    } catch (const Unsupported&) {
      continue;  // It has died, perhaps for want of memory.
    }
  }
  return std::make_unique<Child>(parent, spec, settings, std::make_unique<Bystander>(*this));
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
