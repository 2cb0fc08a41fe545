// SARIF 2.1.0: a result for each finding, on the likeliest line, with the other lines related to it.
#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "hangfuzz/reports/decisions.hpp"
#include "hangfuzz/reports/escape.hpp"
#include "hangfuzz/reports/report.hpp"
#include "hangfuzz/reports/sources.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/json.hpp"

namespace hangfuzz::reports {
namespace {

constexpr std::size_t max_related = 16;

struct SarifRule {
  Verdict kind;
  const char* meaning;
};

constexpr std::array rules{
    SarifRule{Verdict::hang, "No rank can move, and some have not finished."},
    SarifRule{Verdict::mismatch, "Calls that disagree were paired, or one was left unmatched at exit."},
    SarifRule{Verdict::divergence, "The job finishes, but values that should be equal on all ranks differ."},
    SarifRule{Verdict::timeout, "A rank waits longer than its group's timeout."},
    SarifRule{Verdict::crash, "A rank threw, aborted or exited with an error."},
};

// In a message, braces are placeholders and "[text](target)" is a link.
Json message(std::string_view text) {
  std::string plain;
  for (const char byte : printable(text, Newlines::keep)) {
    if (byte == '(' && plain.ends_with(']')) plain += ' ';
    plain.append(byte == '{' || byte == '}' ? 2 : 1, byte);
  }
  return {{"text", plain}};
}

Json artifact(std::string_view file) {
  constexpr std::string_view unreserved =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/";
  std::string uri;
  for (const char byte : repository_path(file)) {
    const bool plain = unreserved.find(byte) != std::string_view::npos;
    uri += plain ? std::string{byte} : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
  if (uri.starts_with('/')) return {{"uri", "file://" + uri}};
  return {{"uri", uri}, {"uriBaseId", "%SRCROOT%"}};
}

Json location(const Site& site, std::string_view label) {
  return {{"physicalLocation",
           {{"artifactLocation", artifact(site.file)}, {"region", {{"startLine", site.line}}}}},
          {"message", message(label)}};
}

// Made of the lines' text and not their numbers, so that a service knows the finding again after edits.
std::string fingerprint(const Finding& finding, Sources& sources) {
  std::uint64_t sum = hash_text(name_of(finding.kind));
  for (const RankCall& side : first_sides(finding)) {
    const std::string line = sources.line(side.call.site);
    const std::string place = line.empty() ? to_string(side.call.site) : line.substr(indentation_of(line));
    sum += hash_text(place, hash_text(name_of(side.call.op)));
  }
  return fmt::format("{:016x}", sum);
}

Json result_json(const Result& result, const Finding& finding, Sources& sources) {
  Json json{
      {"ruleId", name_of(finding.kind)}, {"level", "error"}, {"message", message(brief_of(result, finding))}};
  const std::vector<DecidingTest> tests = tests_of(finding);
  const bool at_test = !tests.empty() && tests.front().front().site.known();
  const RankCall* chief = at_test ? nullptr : chief_side(finding);
  if (at_test) {
    json["locations"].push_back(location(tests.front().front().site, describe(finding, tests.front())));
  } else if (chief != nullptr) {
    json["locations"].push_back(location(chief->call.site, label_of(finding, *chief)));
  } else {
    // GitHub rejects the whole file for one result without a location, but takes a path that it cannot find.
    const char* target = result.job.target.empty() ? "unknown" : result.job.target.c_str();
    json["locations"].push_back(location({target, 1}, "the line is not known"));
  }
  const auto relate = [&](const Site& site, std::string_view label) {
    if (!site.known()) return;
    Json& related = json["relatedLocations"];
    related.push_back(location(site, label));
    related.back()["id"] = related.size();
  };
  if (tests.size() > 1) relate(tests[1].front().site, describe(finding, tests[1]));
  for (const auto* sides : {&finding.slip, &finding.cause}) {
    for (const RankCall& side : first(*sides, max_related)) {
      if (&side != chief) relate(side.call.site, label_of(finding, side));
    }
  }
  for (const AppliedChoice& applied : first(finding.choices, max_related))
    relate(applied.site, describe(applied));
  json["partialFingerprints"] = {{"hangfuzzFinding/v1", fingerprint(finding, sources)}};
  return json;
}

Json driver_json() {
  Json driver{{"name", "hangfuzz"}, {"version", program_version()}};
  for (const SarifRule& rule : rules) {
    driver["rules"].push_back(
        {{"id", name_of(rule.kind)},
         {"shortDescription", message(rule.meaning)},
         {"fullDescription", message(rule.meaning)},
         {"help", message("Run the replay command in the message for the full report.")},
         {"defaultConfiguration", {{"level", "error"}}}});
  }
  return driver;
}

}  // namespace

std::string to_sarif(std::span<const Report> reports) {
  Sources sources;
  Json results = Json::array();
  Json notifications = Json::array();
  bool successful = true;
  const auto notify = [&](std::string_view text) {
    successful = false;
    notifications.push_back({{"level", "error"}, {"message", message(text)}});
  };
  for (const Report& report : reports) {
    const Result& result = report.result;
    for (const auto& [text, site] : unchecked_in(result)) {
      notifications.push_back(
          {{"level", "warning"}, {"message", message(describe(result.job) + ": " + text)}});
      if (site.known()) notifications.back()["locations"].push_back(location(site, text));
    }
    for (const Warning& warning : result.warnings) {
      notifications.push_back({{"level", "warning"}, {"message", message(describe(warning))}});
      if (warning.site.known())
        notifications.back()["locations"].push_back(location(warning.site, warning.summary));
    }
    if (report.passed()) continue;
    if (result.verdict() == Verdict::ok)
      notify(missed_expectation(result, report.expected.value_or(Verdict::ok)));
    for (const Finding& finding : result.findings) results.push_back(result_json(result, finding, sources));
    for (const Finding& run : result.inconclusive) notify("inconclusive: " + brief_of(result, run));
  }
  const Json invocation{{"executionSuccessful", successful}, {"toolExecutionNotifications", notifications}};
  const Json run{{"tool", {{"driver", driver_json()}}},
                 {"invocations", Json::array({invocation})},
                 {"results", std::move(results)}};
  return hangfuzz::to_text(Json{
             {"$schema",
              "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"},
             {"version", "2.1.0"},
             {"runs", Json::array({run})}}) +
         '\n';
}

}  // namespace hangfuzz::reports
