#include "real/prediction.hpp"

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

}  // namespace

std::string difference_from(const Prediction& prediction, const Result& observed) {
  const auto& problems = observed.findings.empty() ? observed.inconclusive : observed.findings;
  const Finding* real = problems.empty() ? nullptr : &problems.front();
  const Finding* predicted = prediction.finding ? &*prediction.finding : nullptr;
  const bool same = real == nullptr || predicted == nullptr ? real == predicted
                                                            : identity_of(*real) == identity_of(*predicted);
  return same ? "" : fmt::format("predicted {}\n observed {}", describe(predicted), describe(real));
}

Result observe(const Prediction& prediction, const std::function<Result(double timeout)>& run,
               double timeout) {
  constexpr double generous = 120;
  if (prediction.verdict() == Verdict::ok || prediction.verdict() == Verdict::divergence)
    return run(generous);
  // A loaded machine can be too slow for the short timeout. It then blames a rank that was only late.
  for (int attempt = 1;; ++attempt, timeout *= 5) {
    Result result = run(timeout);
    if (attempt == 3 || result.verdict() != Verdict::timeout || difference_from(prediction, result).empty())
      return result;
  }
}

void save_predictions(const std::filesystem::path& path, const std::vector<Prediction>& predictions) {
  Json entries = Json::array();
  for (const Prediction& prediction : predictions) {
    entries.push_back({{"case", prediction.saved}});
    if (prediction.finding) entries.back()["finding"] = *prediction.finding;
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
      if (entry.contains("finding")) prediction.finding = entry["finding"].get<Finding>();
    }
  });
  return predictions;
}

}  // namespace hangfuzz::testing
