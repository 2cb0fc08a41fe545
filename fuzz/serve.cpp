#include "hangfuzz/fuzz/serve.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "hangfuzz/fuzz/explorer.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/json.hpp"

namespace hangfuzz::fuzz {
namespace {

// Sending a trace costs far more than making it. Unless all of it is asked for, only its end goes: each
// rank's first unfinished call, with its share of those before and after. Nothing goes if even that is large.
std::optional<Trace> end_of(const Trace& trace) {
  constexpr std::ptrdiff_t max_calls = 10'000;
  constexpr std::ptrdiff_t least_share = 4;
  const std::ptrdiff_t share = max_calls / std::ssize(trace.ranks);
  if (share < least_share) return std::nullopt;
  Trace end = trace;
  for (RankRecord& record : end.ranks) {
    auto& events = record.events;
    const auto finished = [](const Event& event) { return event.progress == hangfuzz::Progress::completed; };
    const auto open = std::ranges::find_if_not(events, finished) - events.begin();
    events.erase(events.begin() + std::min(open + share, std::ssize(events)), events.end());
    events.erase(events.begin(), events.begin() + std::max<std::ptrdiff_t>(open - share, 0));
  }
  return end;
}

class Messenger final : public Listener {
 public:
  Messenger(const Target& target, Channel& channel) : target_(&target), channel_(&channel) {}

  void send(const Json& message) const { channel_->send(to_text(message, -1)); }

  void on_point(const sim::PointInfo& point) override {
    send({{"point", point.name}, {"kind", point.kind}, {"file", point.site.file}, {"line", point.site.line}});
  }
  void on_note(const std::string& note) override { send({{"note", note}}); }
  void on_warning(const Warning& warning) override { send({{"warning", warning}}); }
  void on_rules(std::string_view name) override { send({{"rules", name}}); }
  void on_cut(const std::string& what) override { send({{"cut", what}}); }
  void on_line(const sim::LineReport& report) override {
    const auto& [site, holds] = report.line;
    send({{"holds", holds}, {"ran", report.ran}, {"file", site.file}, {"line", site.line}});
  }
  void on_handled_error(const HandledError& error) override { send({{"handled", error}}); }
  void on_plain_point(const std::string& point, bool can_vary) override {
    send({{"plain_point", point}, {"can_vary", can_vary}});
  }
  void on_finding(const Finding& finding, bool endless) override {
    send({{"found", true}, {"finding", finding}, {"applied", finding.choices}, {"endless", endless}});
  }
  void on_prepared(const PlainRuns& runs) override {
    if (target_->loop.external && target_->settings.jobs > 1) send({{"plain_runs", pack(runs)}});
  }

  void send_outcome(const sim::Outcome& outcome, bool record) const {
    Json reply{{"hash", outcome.hash}, {"applied", outcome.applied}, {"endless", outcome.endless}};
    if (outcome.finding) reply["finding"] = *outcome.finding;
    if (record && target_->settings.keep_trace) {
      reply["trace"] = *outcome.trace;
    } else if (const auto end = record && outcome.finding ? end_of(*outcome.trace) : std::nullopt) {
      reply["trace"] = *end;
    }
    send(reply);
  }

 private:
  const Target* target_;
  Channel* channel_;
};

}  // namespace

void serve(const Target& target, Journal& journal, Channel& channel) {
  sim::report_stack_overflows_to(journal.heartbeat);
  Messenger messenger{target, channel};
  std::optional<Explorer> explorer;
  while (const auto line = channel.receive(true)) {
    try {
      if (!explorer) explorer.emplace(target, journal, messenger);
      const Json request = Json::parse(*line);
      if (request.contains("block")) {
        if (request.contains("plain_runs")) explorer->adopt(unpack(request["plain_runs"].get<std::string>()));
        Block block;
        std::apply(
            [field = request["block"].begin()](auto&... fields) mutable { ((field++)->get_to(fields), ...); },
            fields_of(block));
        messenger.send({{"stopped_at", explorer->run_block(block)}});
        continue;
      }
      if (request.contains("explain")) {
        auto finding = request["explain"].get<Finding>();
        finding.decided = explorer->explain(finding);
        messenger.send({{"explained", finding}});
        continue;
      }
      Plan plan{request["world_size"].get<int>(), request["choices"].get<std::vector<Choice>>()};
      if (request["is_stored"].get<bool>()) plan = explorer->up_to_date(plan);
      const bool record = request["record"].get<bool>();
      const sim::Outcome outcome = explorer->run(plan, request["number"].get<std::uint64_t>(), record);
      flush_output();
      messenger.send_outcome(outcome, record);
    } catch (const TooLarge& error) {
      messenger.send({{"too_large", error.what()}, {"cause", error.cause}, {"steps", error.steps}});
    } catch (const BadInput& error) {
      messenger.send({{"bad_input", error.what()}});
    }
  }
}

}  // namespace hangfuzz::fuzz
