#include "real/prediction.hpp"

#include <algorithm>

#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/json_fields.hpp"

namespace hangfuzz::testing {
namespace {

std::string describe(const Finding* finding) {
  if (finding == nullptr) return "ok";
  std::string text = fmt::format("{} ({})", name_of(finding->kind), finding->summary);
  for (const std::string& side : identity_of(*finding).sides) text += " [" + side + "]";
  return text;
}

bool is_in_an_open_batch(const RankCall& side, const Trace& trace) {
  const auto is_open = [&](const Event& event) {
    return event.progress == Progress::pending && is_point_to_point(event.call.op) &&
           to_string(event.call.site) == to_string(side.call.site);
  };
  return std::ranges::count_if(trace.ranks.at(side.ranks.first()).events, is_open) > 1;
}

// Real ranks cannot tell where a rank is that has not come, nor which transfers of a batch are done.
Identity visible_identity(Finding finding, const Finding& real) {
  for (RankCall& side : finding.cause) {
    if (real.trace && is_point_to_point(side.call.op) && is_in_an_open_batch(side, *real.trace))
      side.call.op = Op::send;
    if (side.call.op == Op::absent) side.call.site = Site::unknown();
  }
  Identity identity = identity_of(finding);
  identity.error.clear();  // A real back end has its own words for a misuse.
  return identity;
}

}  // namespace

std::string difference_from(const Prediction& prediction, const Result& observed) {
  const auto& problems = observed.findings.empty() ? observed.inconclusive : observed.findings;
  const Finding* real = problems.empty() ? nullptr : &problems.front();
  const Finding* predicted = prediction.finding ? &*prediction.finding : nullptr;
  const auto shows = [&](const std::optional<Finding>& finding) {
    return finding && (identity_of(*real) == identity_of(*finding) ||
                       visible_identity(*real, *real) == visible_identity(*finding, *real));
  };
  const bool same = real == nullptr || predicted == nullptr
                        ? real == predicted
                        : shows(prediction.finding) || shows(prediction.unbuffered);
  return same ? "" : fmt::format("predicted {}\n observed {}", describe(predicted), describe(real));
}

Result observe(const Prediction& prediction, real::Options options, double timeout,
               const std::function<Result(const real::Options&)>& run) {
  const Verdict verdict = prediction.verdict();
  const bool timed = prediction.seconds > 0;
  for (int attempt = 0;; ++attempt) {
    const bool finishes = verdict == Verdict::ok || verdict == Verdict::divergence;
    options.timeout = finishes ? 120 : timeout;
    options.time_scale.reset();
    if (timed && attempt % 2 == 1) {
      options.time_scale = std::min(0.1, 4 * std::max(timeout, 1.0) / prediction.seconds);
    }
    // Injected delays are cut to a tenth of the timeout.
    if (timed && !finishes && verdict != Verdict::timeout) options.timeout = std::max(timeout, 30.0);

    Result result = run(options);
    // A timeout that comes while the ranks still move shows as one of these two.
    const bool too_slow =
        (result.verdict() == Verdict::timeout || result.verdict() == Verdict::hang) && attempt < 2;
    if (difference_from(prediction, result).empty() || !(too_slow || (timed && attempt < 7))) return result;
    if (too_slow) timeout *= 5;
  }
}

void save_predictions(const std::filesystem::path& path, const std::vector<Prediction>& predictions) {
  Json entries = Json::array();
  for (const Prediction& prediction : predictions) {
    entries.push_back({{"case", prediction.saved}, {"seconds", prediction.seconds}});
    if (prediction.finding) entries.back()["finding"] = *prediction.finding;
    if (prediction.unbuffered) entries.back()["unbuffered"] = *prediction.unbuffered;
  }
  write_file(path, to_text({{"format", 1}, {"predictions", std::move(entries)}}));
}

std::vector<Prediction> load_predictions(const std::filesystem::path& path) {
  std::vector<Prediction> predictions;
  read_document(path, "the simulator's predictions", [&](const Json& json) {
    check_format(json, 1);
    for (const Json& entry : json_fields::required(json, "predictions")) {
      Prediction& prediction = predictions.emplace_back();
      json_fields::read(entry, "case", prediction.saved);
      json_fields::read(entry, "seconds", prediction.seconds);
      if (entry.contains("finding")) prediction.finding = entry["finding"].get<Finding>();
      if (entry.contains("unbuffered")) prediction.unbuffered = entry["unbuffered"].get<Finding>();
    }
  });
  return predictions;
}

}  // namespace hangfuzz::testing
