#include "hangfuzz/reports/outputs.hpp"

#include <fmt/core.h>

#include <functional>
#include <set>

#include "hangfuzz/dumps/export.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/limits.hpp"

namespace hangfuzz::reports {
namespace {

void export_dumps(std::span<const Report> reports, const std::string& folder) {
  for (const Report& report : reports) {
    const Result& result = report.result;
    if (const auto& trace = result.findings.empty() ? result.trace : result.findings.front().trace) {
      dumps::write_dumps(*trace, folder);
      return;
    }
  }
  throw BadInput{"--dumps needs the calls of one run, which `run` and `replay` have"};
}

}  // namespace

void check_paths(const Outputs& outputs) {
  std::set<std::filesystem::path> files;
  for (const std::string& path :
       {outputs.json, outputs.junit, outputs.sarif, outputs.html, outputs.perfetto, outputs.dumps}) {
    if (path.empty() || path.starts_with("/dev/")) continue;
    if (path == "-") throw BadInput{"'-' is not taken for standard output: give /dev/stdout, or a file"};
    if (!files.insert(std::filesystem::path{path}.lexically_normal()).second)
      throw BadInput{fmt::format("two outputs would be written to '{}'", path)};
  }
}

void check_outputs_writable(const Outputs& outputs) {
  for (const std::string& path :
       {outputs.json, outputs.junit, outputs.sarif, outputs.html, outputs.perfetto}) {
    if (!path.empty()) check_writable(path);
  }
  if (!outputs.dumps.empty()) check_writable_folder(outputs.dumps);
}

std::string write_outputs(const Outputs& outputs, std::span<const Report> reports) {
  std::vector<std::string> problems;
  const auto attempt = [&](const std::string& path, const std::function<void()>& write) {
    try {
      if (!path.empty()) write();
    } catch (const BadInput& error) {
      problems.emplace_back(error.what());
    }
  };
  const auto file = [&](const std::string& path, std::string (*render)(std::span<const Report>)) {
    attempt(path, [&] { write_file(path, render(reports)); });
  };
  file(outputs.json, to_saved);
  file(outputs.junit, to_junit);
  file(outputs.sarif, to_sarif);
  file(outputs.html, to_html);
  file(outputs.perfetto, to_perfetto);
  attempt(outputs.dumps, [&] { export_dumps(reports, outputs.dumps); });
  return join(problems, "; ");
}

std::vector<Report> read_reports(const std::string& path) {
  const std::string text = read_file(path, limits::document_bytes);
  try {
    return from_saved(text);
  } catch (const BadInput& error) {
    throw BadInput{fmt::format("cannot read '{}' as a result: {}", path, error.what())};
  }
}

}  // namespace hangfuzz::reports
