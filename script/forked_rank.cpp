#include "hangfuzz/script/forked_rank.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>
#include <optional>

#include "hangfuzz/script/memory.hpp"
#include "hangfuzz/script/verbs.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::script {
namespace {

using Kind = Transcript::Entry::Kind;
using Position = Snapshots::Position;

// The CPU time since the last snapshot that is worth another: in seconds, and as a share of all so far.
// Less would not pay, since a snapshot has lost the warm parent's huge pages and is slower to fork.
struct Worth {
  double seconds;
  double share;
};
constexpr Worth before_a_choice{0.08, 1.0 / 20};
constexpr Worth before_a_call{0.16, 1.0 / 4};
constexpr Worth at_the_plans_step{0.03, 0};
constexpr Worth at_any_step{0.25, 1.0 / 4};
// For each rank's transcript, which holds the values that it gave to its calls.
constexpr std::size_t max_bytes_of_set_up = std::size_t{512} << 20U;
constexpr std::size_t max_bytes_of_steps = std::size_t{128} << 20U;

std::string_view text_of(std::span<const std::byte> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size()};  // NOLINT(*-reinterpret-cast)
}

// A word with a digit is left out, since it may be a process's number or a random one.
std::uint64_t digest_of_path(std::string_view path) {
  std::uint64_t digest = 0;
  for (std::size_t end = 0; !path.empty(); path.remove_prefix(std::min(end + 1, path.size()))) {
    end = std::min(path.find_first_of("/.-_"), path.size());
    if (path.find_first_of("0123456789") >= end) digest = hash_text(path.substr(0, end), digest);
  }
  return mix(digest, 1);
}

class LiveRank : public RankProcess {
 public:
  explicit LiveRank(Origin origin) : origin_(std::move(origin)) {}

  void start(Channel& parent) {
    lend_files();
    child_.emplace(parent, origin_.spec, *origin_.settings, payloads_.get());
  }

  void send(const Message& message) override {
    lend_files();
    child().send(message);
  }
  Message receive() override { return child().receive(); }
  [[nodiscard]] int payloads() const final { return payloads_.get(); }
  std::set<std::string> take_written() override {
    return origin_.sandbox != nullptr ? origin_.sandbox->take_written(child().id()) : std::set<std::string>{};
  }
  std::uint64_t digest_of_files() override {
    std::uint64_t digest = 0;
    if (origin_.sandbox == nullptr) return digest;
    for (const std::string& path : origin_.sandbox->own_files()) digest += digest_of_path(path);
    return digest;
  }

 protected:
  [[nodiscard]] const Origin& origin() const { return origin_; }
  [[nodiscard]] bool is_live() const { return child_.has_value(); }
  Child& child() { return child_.value(); }  // NOLINT(bugprone-unchecked-optional-access)
  void lend_files() const {
    if (origin_.snapshots != nullptr && !origin_.snapshots->files().lend())
      origin_.snapshots->miss(nullptr, {});
  }

 private:
  Origin origin_;
  Descriptor payloads_ = memory_file("hangfuzz-payloads");
  std::optional<Child> child_;
};

class CopiedRank final : public LiveRank {
 public:
  CopiedRank(Origin from, detail::Simulation& simulation)
      : LiveRank(std::move(from)),
        simulation_(&simulation),
        snapshots_(origin().snapshots),
        source_(snapshots_->find(origin().spec, simulation.unvaried_steps().value_or(0))),
        transcript_(source_ != nullptr ? source_->transcript : Transcript{}),
        reader_(*transcript_) {
    if (source_ == nullptr) start(*origin().parent);
  }

  void send(const Message& message) override {
    if (is_live()) {
      if (message.verb() != "answer") stop_copying();
      if (transcript_) keep({Kind::heard, message.bytes(), snapshots_->files().now()});
      LiveRank::send(message);
    } else {
      const Transcript::Entry& heard = expect(Kind::heard);
      const RunFiles::State files = snapshots_->files().now();
      if (heard.bytes != message.bytes() || !files || (files != heard.files && *files != *heard.files))
        miss();
      files_heard_ = heard.files;
    }
    before_turn_ = position_;
    ++position_.answers;
    has_spoken_ = false;
  }

  Message receive() override {
    const bool is_first = !std::exchange(has_spoken_, true);
    if (!is_live()) {
      const Transcript::Entry& said = expect(Kind::said);
      if (is_first && said.files != files_heard_) snapshots_->files().become(said.files);
      return Message{said.bytes};
    }
    Message message = LiveRank::receive();
    if (message.verb() == verbs::snapshot_missed) miss();
    if (transcript_) keep({Kind::said, message.bytes(), snapshots_->files().now()});
    return message;
  }

  std::set<std::string> take_written() override {
    std::set<std::string> paths = is_live() ? LiveRank::take_written() : std::set<std::string>{};
    for (const std::string& path : paths) keep({Kind::written, path});
    while (const Transcript::Entry* path = reader_.take(Kind::written)) paths.insert(path->bytes);
    return paths;
  }

  std::uint64_t digest_of_files() override {
    if (!is_live()) return std::stoull(expect(Kind::file_names).bytes);
    const std::uint64_t digest = LiveRank::digest_of_files();
    keep({Kind::file_names, std::to_string(digest)});
    return digest;
  }

  void pass_input(std::span<std::byte> values) override {
    if (!is_live()) {
      std::memcpy(values.data(), expect(Kind::input).bytes.data(), values.size());
    } else if (transcript_ && has_room(values.size())) {
      keep({Kind::input, std::string{text_of(values)}});
    }
  }

  void pass_output(std::span<const std::byte> values) override {
    if (!transcript_) return;
    std::string digest = std::to_string(std::hash<std::string_view>{}(text_of(values)));
    if (is_live()) return keep({Kind::output, std::move(digest)});
    if (expect(Kind::output).bytes != digest) miss();
  }

  void before_answer(std::string_view verb) override {
    if (verb == verbs::step_end) position_ = {.steps = position_.steps + 1};
    if (position_.steps == 0) bytes_of_set_up_ = transcript_ ? transcript_->bytes() : 0;
    if (!is_live() && reader_.at_end()) come_to_life();
    if (!is_live() || !transcript_) return;
    const bool is_on_its_way = snapshots_->is_first_run() || position_.steps <= simulation_->unvaried_steps();
    if (!is_on_its_way || simulation_->is_varied()) return stop_copying();
    if (position_.steps == 0) {
      consider(verb == verbs::vary || verb == verbs::snapshot_offer ? before_a_choice : before_a_call);
    } else if (position_.answers == 0 && snapshots_->is_first_run()) {
      consider(at_any_step);
    } else if (position_.answers == 0 && position_.steps == simulation_->unvaried_steps()) {
      consider(at_the_plans_step);
      stop_copying();
    }
  }

  void vary_unasked() override { snapshots_->miss(source_, before_turn_); }
  void stop_copying() override { transcript_.reset(); }

 private:
  [[noreturn]] void miss() { snapshots_->miss(source_, position_); }

  const Transcript::Entry& expect(Kind kind) {
    const Transcript::Entry* entry = reader_.take(kind);
    if (entry == nullptr) miss();
    return *entry;
  }

  bool has_room(std::size_t more) {
    const std::size_t limit =
        position_.steps == 0 ? max_bytes_of_set_up : bytes_of_set_up_ + max_bytes_of_steps;
    if (transcript_ && transcript_->bytes() + more > limit) stop_copying();
    return transcript_.has_value();
  }

  void keep(Transcript::Entry entry) {
    if (!entry.files && (entry.kind == Kind::said || entry.kind == Kind::heard)) stop_copying();
    if (has_room(0) && transcript_) transcript_->add(std::move(entry));
  }

  void come_to_life() {
    source_->has_child = true;
    simulation_->report(detail::StartedAtSnapshot{});
    try {
      start(source_->channel);
      if (child().receive().verb() != verbs::snapshot_resumed) miss();
    } catch (const std::runtime_error&) {  // The snapshot has died, perhaps for want of memory.
      miss();
    }
    LiveRank::take_written();  // It has only opened its files again.
  }

  void consider(Worth worth) {
    const std::optional<double> used = cpu_seconds_of(child().id());
    if (!used) return;
    const double own = *used;
    const double seconds = own + (source_ != nullptr ? source_->seconds : 0);
    if (own - seconds_at_last_ < std::max(worth.seconds, worth.share * seconds)) return;
    seconds_at_last_ = own;
    if (!origin().sandbox->unsupported()) take_snapshot(seconds);
  }

  void take_snapshot(double seconds) {
    // At worst each rank goes on to change all the memory that it has filled, in each job of the campaign.
    const std::int64_t room = memory_room().value_or(MemoryRoom{}).left / 4;
    LiveRank::send(Message::of("snapshot", room / origin().spec.placement.world_size));
    if (!child().receive().flag() || !transcript_) return;
    auto ends = std::make_optional(Channel::open(0));
    child().channel().send(Message::of("yes"), std::array{ends->second.get()});
    Channel channel = std::move(ends->first);
    ends.reset();
    auto ready = channel.receive();
    if (!ready) return;
    transcript_->seal();
    snapshots_->add(origin().spec, {.channel = std::move(channel),
                                    .process = ready->number(),
                                    .transcript = *transcript_,
                                    .position = position_,
                                    .seconds = seconds,
                                    .turns_tests = origin().spec.turns_tests()});
  }

  detail::Simulation* simulation_;
  Snapshots* snapshots_;
  Snapshots::Snapshot* source_;
  std::optional<Transcript> transcript_;  // While another snapshot may be taken.
  Transcript::Reader reader_;
  Position position_{};
  Position before_turn_{};
  RunFiles::State files_heard_;
  bool has_spoken_ = false;  // Since the last answer.
  std::size_t bytes_of_set_up_ = 0;
  double seconds_at_last_ = 0;
};

}  // namespace

std::unique_ptr<RankProcess> fork_rank(Origin origin, detail::Simulation& simulation) {
  if (origin.spec.may_snapshot) return std::make_unique<CopiedRank>(std::move(origin), simulation);
  Channel& parent = *origin.parent;
  auto rank = std::make_unique<LiveRank>(std::move(origin));
  rank->start(parent);
  return rank;
}

}  // namespace hangfuzz::script
