#include "hangfuzz/real/recorder.hpp"

#include <algorithm>
#include <exception>

#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/matching.hpp"

namespace hangfuzz::real {

CallIndex Recorder::begin(const detail::Request& request, Progress progress, double patience) {
  const Call& call = request.call;
  const auto held = [](const Buffer* buffer) { return buffer == nullptr ? Buffer{} : *buffer; };
  const std::scoped_lock lock{mutex_};
  const CallIndex index = report_.calls++;
  report_.pattern = mix(mix(report_.pattern, static_cast<std::uint64_t>(call.op)), call.count);
  if (!request.input_splits.empty()) keep_splits(index, request);
  const Event event{.call = call, .index = index, .time = now(), .progress = progress};
  pending_.emplace_hint(pending_.end(), index,
                        Flight{event, patience, held(request.input), held(request.output)});
  return index;
}

// They are as long as the group is large, so few are kept: the latest, and those of the oldest pending calls,
// where a job that is stuck has its cause.
void Recorder::keep_splits(CallIndex index, const detail::Request& request) {
  constexpr std::size_t most = 32;
  auto& kept = report_.splits;
  if (kept.size() == most) {
    const auto done =
        std::ranges::find_if(kept, [&](const auto& entry) { return !pending_.contains(entry.first); });
    if (done == kept.end()) return;
    kept.erase(done);
  }
  std::vector<std::int64_t>& splits = kept[index];
  splits.assign(request.input_splits.begin(), request.input_splits.end());
  splits.insert(splits.end(), request.output_splits.begin(), request.output_splits.end());
}

void Recorder::connected(CallIndex index) {
  const std::scoped_lock lock{mutex_};
  pending_.at(index).event.progress = Progress::pending;
}

void Recorder::launched(CallIndex index, std::shared_ptr<Operation> operation, std::vector<CallIndex> after) {
  const std::scoped_lock lock{mutex_};
  Flight& flight = pending_.at(index);
  flight.operation = std::move(operation);
  flight.after = std::move(after);
}

void Recorder::complete(CallIndex index) {
  decltype(pending_)::node_type landed;  // Outlives the lock, since freeing a buffer calls into CUDA.
  const std::scoped_lock lock{mutex_};
  landed = pending_.extract(index);
  if (landed.empty()) return;
  if (completed_.size() == window_) completed_.pop_front();
  completed_.emplace_back(landed.mapped().event).progress = Progress::completed;
}

void Recorder::sweep(Sweep extent) {
  std::exception_ptr first_error;
  for (CallIndex next = 0;; ++next) {
    std::shared_ptr<Operation> operation;
    {
      const std::scoped_lock lock{mutex_};
      const auto found = pending_.lower_bound(next);
      if (found == pending_.end()) break;
      next = found->first;
      operation = found->second.operation;
    }
    bool done = false;
    try {
      done = operation && operation->done();
    } catch (const TransportError&) {
      if (!first_error) first_error = std::current_exception();
    }
    if (done) complete(next);
    if (!done && extent == Sweep::oldest) break;
  }
  if (first_error) std::rethrow_exception(first_error);
}

std::optional<Recorder::Pending> Recorder::find_pending(CallIndex index) const {
  const std::scoped_lock lock{mutex_};
  const auto found = pending_.find(index);
  if (found == pending_.end()) return std::nullopt;
  return Pending{index, found->second.event.call, found->second.operation};
}

std::vector<Recorder::Pending> Recorder::pending() const {
  const std::scoped_lock lock{mutex_};
  std::vector<Pending> calls;
  calls.reserve(pending_.size());
  for (const auto& [index, flight] : pending_) calls.push_back({index, flight.event.call, flight.operation});
  return calls;
}

void Recorder::drop_completed(std::vector<CallIndex>& indices) const {
  const std::scoped_lock lock{mutex_};
  std::erase_if(indices, [&](CallIndex index) { return !pending_.contains(index); });
}

void Recorder::stand(HostState state, const Call& place, std::vector<CallIndex> awaited, double patience) {
  const std::scoped_lock lock{mutex_};
  if (report_.record.state == HostState::crashed) return;  // On another thread.
  report_.record.state = state;
  report_.record.place = place;
  awaited_ = std::move(awaited);
  standing_since_ = now();
  standing_patience_ = patience;
}

void Recorder::run_on() { stand(HostState::running, {}); }

Recorder::Waiting Recorder::waiting() const {
  const std::scoped_lock lock{mutex_};
  const double time = now();
  Waiting waiting;
  const auto consider = [&](const Call& call, double since, double patience) {
    if (patience == unlimited) return;
    waiting.longest = std::max(waiting.longest, time - since);
    if (!waiting.overdue && time - since > patience) waiting.overdue = call;
  };
  for (const auto& [index, flight] : pending_)
    consider(flight.event.call, flight.event.time, flight.patience);
  consider(report_.record.place, standing_since_, standing_patience_);
  return waiting;
}

void Recorder::amend(const std::function<void(RankReport&)>& change) {
  const std::scoped_lock lock{mutex_};
  change(report_);
}

std::optional<CallIndex> Recorder::first_pending(const std::vector<CallIndex>& indices) const {
  const auto first = std::ranges::find_if(indices, [&](CallIndex index) { return pending_.contains(index); });
  return first == indices.end() ? std::nullopt : std::optional{*first};
}

RankReport Recorder::report() const {
  const std::scoped_lock lock{mutex_};
  RankReport report = report_;
  report.record.awaits = first_pending(awaited_);
  std::vector<Event>& events = report.record.events;
  events.assign(completed_.begin(), completed_.end());
  std::map<PairingKey, CallIndex> oldest_transfers;
  for (const auto& [index, flight] : pending_) {
    Event& event = events.emplace_back(flight.event);
    event.behind = first_pending(flight.after);
    if (event.behind || !is_point_to_point(event.call.op)) continue;
    // Transfers with one peer go in order.
    PairingKey channel = pairing_key(no_rank, event.call);
    channel.sequence = 0;
    const auto [oldest, is_first] = oldest_transfers.try_emplace(channel, index);
    if (!is_first) event.behind = oldest->second;
  }
  std::ranges::sort(events, {}, &Event::index);
  return report;
}

}  // namespace hangfuzz::real
