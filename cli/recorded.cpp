#include "hangfuzz/cli/recorded.hpp"

#include "hangfuzz/cli/output.hpp"
#include "hangfuzz/reports/postmortem.hpp"

namespace hangfuzz::cli {

int diagnose_command(const Options& options) {
  using reports::dumps::Clocks;
  if (options.operands.empty()) throw BadInput{"'diagnose' takes dumps, or folders that hold them"};
  const std::vector<std::filesystem::path> paths{options.operands.begin(), options.operands.end()};
  const Result result =
      reports::diagnose_files(paths, options.ignore_clocks ? Clocks::ignore : Clocks::trust);
  return deliver(std::vector{reports::report_of(result)}, options);
}

int report_command(const Options& options) {
  if (options.operands.size() != 1) throw BadInput{"'report' takes one RESULT file, as --json writes it"};
  return deliver(reports::read_reports(options.operands.front()), options);
}

}  // namespace hangfuzz::cli
