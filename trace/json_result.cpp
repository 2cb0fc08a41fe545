// The JSON forms of findings, results and cases.
#include <charconv>

#include "hangfuzz/trace/json_fields.hpp"
#include "hangfuzz/trace/limits.hpp"

namespace hangfuzz {
namespace {

using namespace json_fields;

Json side_json(const RankCall& side) {
  Json json{{"ranks", to_string(side.ranks)}};
  if (!side.group.empty()) json["group"] = side.group;
  write_call(json, side.call);
  if (side.call.group != no_group) json["group_id"] = side.call.group;
  if (side.connecting) json["connecting"] = true;
  return json;
}

RankCall side_from(const Json& json) {
  RankCall side{.ranks = read_ranks(json, "ranks"), .call = read_call(json)};
  read_if_present(json, "group", side.group);
  read_if_present(json, "group_id", side.call.group);
  read_if_present(json, "connecting", side.connecting);
  return side;
}

Json sides_json(const std::vector<RankCall>& sides) {
  Json json = Json::array();
  for (const RankCall& side : sides) json.push_back(side_json(side));
  return json;
}

Json decision_json(const Decision& side) {
  Json json{{"ranks", to_string(side.ranks)}};
  write_site(json, side.site);
  json["outcome"] = side.outcome;
  if (!side.operands.empty()) json["operands"] = side.operands;
  if (!side.visit.empty()) json["visit"] = side.visit;
  return json;
}

Decision decision_from(const Json& json) {
  Decision side{.ranks = read_ranks(json, "ranks"), .site = read_site(json)};
  read(json, "outcome", side.outcome);
  read_if_present(json, "operands", side.operands);
  read_if_present(json, "visit", side.visit);
  return side;
}

const Json& list(const Json& object, const char* key) {
  static const Json none = Json::array();
  const auto found = object.find(key);
  if (found == object.end()) return none;
  if (!found->is_array()) throw BadInput{fmt::format("'{}' must be a list", key)};
  return *found;
}

Json value_json(const Value& value) {
  return std::visit([](auto held) { return Json(held); }, value);
}

Value read_value(const Json& object, const char* key) {
  const Json& value = required(object, key);
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_float()) return value.get<double>();
  if (value.is_number()) return convert<std::int64_t>(value, key);
  throw BadInput{fmt::format("'{}' must be true, false or a number", key)};
}

void write_job(Json& json, const Job& job) {
  json["target"] = job.target;
  if (!job.arguments.empty()) json["arguments"] = job.arguments;
  json["backend"] = name_of(job.backend);
  if (job.nodes != 1) json["nodes"] = job.nodes;
  if (!job.parameters.empty()) json["parameters"] = job.parameters;
  if (!job.environment.empty()) json["environment"] = job.environment;
}

Job read_job(const Json& json) {
  Job job;
  read(json, "target", job.target);
  read_if_present(json, "arguments", job.arguments);
  read(json, "backend", job.backend);
  read_if_present(json, "nodes", job.nodes);
  read_if_present(json, "parameters", job.parameters);
  read_if_present(json, "environment", job.environment);
  return job;
}

Json coverage_json(const Coverage& coverage) {
  Json points = Json::array();
  for (const PointCoverage& point : coverage.points) {
    Json& entry = points.emplace_back(Json{
        {"point", point.point}, {"kind", point.kind}, {"reached", point.reached}, {"varied", point.varied}});
    write_site(entry, point.site);
    if (point.fixed) entry["fixed"] = true;
  }
  const Untried untried = untried_in(coverage);
  Json untried_names = untried.kinds;
  for (const PointCoverage& point : untried.points) untried_names.push_back(point.point);
  Json never_run = Json::array();
  for (const WatchedLine& line : coverage.never_run)
    write_site(never_run.emplace_back(Json{{"holds", line.holds}}), line.site);
  return {{"points", std::move(points)},
          {"untried", std::move(untried_names)},
          {"unreached_kinds", coverage.unreached_kinds},
          {"disabled_kinds", coverage.disabled_kinds},
          {"world_sizes", coverage.world_sizes},
          {"exhaustive", coverage.exhaustive ? Json(*coverage.exhaustive) : Json()},
          {"never_run", std::move(never_run)}};
}

Coverage coverage_from(const Json& json) {
  Coverage coverage;
  for (const Json& entry : list(json, "points")) {
    PointCoverage& point = coverage.points.emplace_back();
    read(entry, "point", point.point);
    read(entry, "kind", point.kind);
    read(entry, "reached", point.reached);
    read(entry, "varied", point.varied);
    read_if_present(entry, "fixed", point.fixed);
    point.site = read_site(entry);
  }
  read_if_present(json, "unreached_kinds", coverage.unreached_kinds);
  read_if_present(json, "disabled_kinds", coverage.disabled_kinds);
  read_if_present(json, "world_sizes", coverage.world_sizes);
  int faults = -1;
  read_if_present(json, "exhaustive", faults);
  if (faults >= 0) coverage.exhaustive = faults;
  for (const Json& entry : list(json, "never_run"))
    coverage.never_run.push_back({read_site(entry), convert<std::string>(required(entry, "holds"), "holds")});
  return coverage;
}

}  // namespace

void to_json(Json& json, const Choice& choice) {
  json = {{"point", choice.point},
          {"rank", choice.rank == no_rank ? Json() : Json(choice.rank)},
          {"occurrence", choice.occurrence},
          {"value", value_json(choice.value)}};
}

void from_json(const Json& json, Choice& choice) {
  refuse_unknown_keys(json, {"point", "rank", "occurrence", "value", "real", "kind", "story", "assumption",
                             "site", "origin", "frames", "library_site"});
  read(json, "point", choice.point);
  if (!required(json, "rank").is_null()) {
    read(json, "rank", choice.rank);
    if (choice.rank < 0) throw BadInput{"'rank' cannot be negative; a shared point has null"};
  }
  read(json, "occurrence", choice.occurrence);
  choice.value = read_value(json, "value");
}

void to_json(Json& json, const AppliedChoice& applied) {
  to_json(json, applied.choice);
  write_site(json, applied.site);
  json["real"] = value_json(applied.real);
  json["kind"] = applied.kind;
  json["story"] = applied.story;
  if (!applied.assumption.empty()) json["assumption"] = applied.assumption;
}

void from_json(const Json& json, AppliedChoice& applied) {
  from_json(json, applied.choice);
  applied.site = read_site(json);
  // A real value that is not finite is written as null.
  if (json.contains("real") && !json["real"].is_null()) applied.real = read_value(json, "real");
  read_if_present(json, "kind", applied.kind);
  read_if_present(json, "story", applied.story);
  read_if_present(json, "assumption", applied.assumption);
}

void to_json(Json& json, const Finding& finding) {
  // The first disagreement comes first, so a slip opens the cause.
  Json cause = sides_json(finding.slip);
  for (Json& side : cause) side["slip"] = true;
  for (const RankCall& side : finding.cause) cause.push_back(side_json(side));
  Json waits = Json::array();
  for (const Wait& wait : finding.waits) {
    waits.emplace_back(side_json(wait.waiting))["awaited"] = to_string(wait.awaited);
  }
  json = {{"kind", name_of(finding.kind)},
          {"backend", name_of(finding.backend)},
          {"world_size", finding.world_size},
          {"first_run", finding.first_run},
          {"summary", finding.summary},
          {"choices", finding.choices},
          {"agreed", sides_json(finding.agreed)},
          {"cause", std::move(cause)},
          {"stuck", sides_json(finding.stuck)},
          {"waits", std::move(waits)},
          {"notes", finding.notes},
          {"hint", finding.hint},
          {"case", finding.case_path.empty() ? Json() : Json(finding.case_path)}};
  for (const Decision& side : finding.decided) json["decided"].push_back(decision_json(side));
  if (!finding.detail.empty()) json["detail"] = finding.detail;
  if (!finding.key.empty()) json["key"] = finding.key;
  if (finding.after_short_epoch) json["after_short_epoch"] = true;
  if (finding.short_loops != ShortLoops::none) json["short_loops"] = static_cast<int>(finding.short_loops);
}

void from_json(const Json& json, Finding& finding) {
  read(json, "kind", finding.kind);
  read_if_present(json, "backend", finding.backend);
  read(json, "world_size", finding.world_size);
  read_if_present(json, "first_run", finding.first_run);
  read(json, "summary", finding.summary);
  read_if_present(json, "detail", finding.detail);
  read_if_present(json, "choices", finding.choices);
  for (const Json& side : list(json, "decided")) finding.decided.push_back(decision_from(side));
  for (const Json& side : list(json, "agreed")) finding.agreed.push_back(side_from(side));
  for (const Json& side : list(json, "cause")) {
    (side.contains("slip") ? finding.slip : finding.cause).push_back(side_from(side));
  }
  for (const Json& side : list(json, "stuck")) finding.stuck.push_back(side_from(side));
  for (const Json& wait : list(json, "waits"))
    finding.waits.push_back({side_from(wait), read_ranks(wait, "awaited")});
  read_if_present(json, "notes", finding.notes);
  read_if_present(json, "hint", finding.hint);
  read_if_present(json, "case", finding.case_path);
  read_if_present(json, "key", finding.key);
  read_if_present(json, "after_short_epoch", finding.after_short_epoch);
  int short_loops = 0;
  read_if_present(json, "short_loops", short_loops);
  finding.short_loops = static_cast<ShortLoops>(short_loops);
}

void to_json(Json& json, const Warning& warning) {
  json = {{"summary", warning.summary}, {"key", warning.key}};
  write_site(json, warning.site);
}

void from_json(const Json& json, Warning& warning) {
  read(json, "summary", warning.summary);
  warning.site = read_site(json);
  read_if_present(json, "key", warning.key);
}

void to_json(Json& json, const HandledError& error) {
  json = {{"summary", error.summary},
          {"traceback", error.traceback},
          {"first_run", error.first_run},
          {"choices", error.choices}};
  write_site(json, error.site);
}

void from_json(const Json& json, HandledError& error) {
  read(json, "summary", error.summary);
  error.site = read_site(json);
  read_if_present(json, "traceback", error.traceback);
  read_if_present(json, "first_run", error.first_run);
  read_if_present(json, "choices", error.choices);
}

void to_json(Json& json, const Result& result) {
  json = {{"format", result_format},
          {"version", program_version()},
          {"command", result.command},
          {"program", result.program}};
  write_job(json, result.job);
  json["seed"] = result.seed;
  if (const Shard& shard = result.shard; shard.count > 1)
    json["shard"] = {{"index", shard.index}, {"count", shard.count}, {"campaign_runs", shard.campaign_runs}};
  json["verdict"] = name_of(result.verdict());
  json["runs"] = result.runs;
  if (result.rejoined != 0) json["rejoined"] = result.rejoined;
  json["calls"] = result.calls;
  json["trace_hash"] = fmt::format("{:016x}", result.trace_hash);
  json["findings"] = result.findings;
  json["inconclusive"] = result.inconclusive;
  json["warnings"] = result.warnings;
  json["coverage"] = coverage_json(result.coverage);
  if (!result.rules.empty()) json["rules"] = result.rules;
  json["cut"] = result.cut;
  if (result.handled.runs != 0)
    json["handled"] = {{"runs", result.handled.runs},
                       {"example", result.handled.example},
                       {"errors", result.handled.errors}};
  json["notes"] = result.notes;
}

void from_json(const Json& json, Result& result) {
  check_format(json, result_format);
  read(json, "findings", result.findings);
  result.job = read_job(json);
  read_if_present(json, "command", result.command);
  read_if_present(json, "program", result.program);
  read_if_present(json, "seed", result.seed);
  if (json.contains("shard")) {
    read(json["shard"], "index", result.shard.index);
    read(json["shard"], "count", result.shard.count);
    read_if_present(json["shard"], "campaign_runs", result.shard.campaign_runs);
    if (result.shard.index >= result.shard.count || result.shard.count > limits::ranks)
      throw BadInput{
          fmt::format("a shard's 'index' must be below its 'count', and that at most {}", limits::ranks)};
  }
  read(json, "runs", result.runs);
  read_if_present(json, "rejoined", result.rejoined);
  read(json, "calls", result.calls);
  const auto hash = convert<std::string>(required(json, "trace_hash"), "trace_hash");
  if (std::from_chars(hash.data(), hash.data() + hash.size(), result.trace_hash, 16).ec != std::errc{}) {
    throw BadInput{"'trace_hash' must be hexadecimal"};
  }
  read_if_present(json, "inconclusive", result.inconclusive);
  read_if_present(json, "warnings", result.warnings);
  if (json.contains("coverage")) result.coverage = coverage_from(json["coverage"]);
  read_if_present(json, "rules", result.rules);
  read_if_present(json, "cut", result.cut);
  if (json.contains("handled")) {
    read(json["handled"], "runs", result.handled.runs);
    read(json["handled"], "example", result.handled.example);
    read_if_present(json["handled"], "errors", result.handled.errors);
  }
  read_if_present(json, "notes", result.notes);
}

void to_json(Json& json, const Case& saved) {
  json = {{"format", case_format}};
  write_job(json, saved.job);
  json["world_size"] = saved.plan.world_size;
  json["choices"] = saved.plan.choices;
  json["kind"] = name_of(saved.kind);
  json["summary"] = saved.summary;
}

void from_json(const Json& json, Case& saved) {
  check_format(json, case_format);
  if (json.contains("findings")) throw BadInput{"it is a result; each of its findings names its own 'case'"};
  refuse_unknown_keys(json, {"format", "target", "arguments", "backend", "nodes", "parameters", "environment",
                             "world_size", "choices", "kind", "summary"});
  saved.job = read_job(json);
  read(json, "world_size", saved.plan.world_size);
  if (required(json, "choices").size() > limits::choices) {
    throw BadInput{fmt::format("it has more choices than the limit of {}", limits::choices)};
  }
  read(json, "choices", saved.plan.choices);
  read_if_present(json, "kind", saved.kind);
  read_if_present(json, "summary", saved.summary);

  const int ranks = saved.plan.world_size;
  if (ranks < 1 || ranks > limits::ranks) {
    throw BadInput{fmt::format("'world_size' must be from 1 to {}, not {}", limits::ranks, ranks)};
  }
  for (const Choice& choice : saved.plan.choices) {
    if (choice.rank >= ranks) {
      throw BadInput{fmt::format("a choice is for rank {}, but 'world_size' is {}", choice.rank, ranks)};
    }
  }
}

}  // namespace hangfuzz
