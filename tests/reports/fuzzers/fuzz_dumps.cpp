// The input is the files of a job, parted by a line of four dashes: pickles, JSON dumps, or a record.
#include <cstdint>
#include <optional>

#include "hangfuzz/reports/postmortem.hpp"
#include "render.hpp"

namespace {

using namespace hangfuzz;

std::optional<Result> diagnosis_of(std::string_view input) {
  constexpr std::string_view separator = "\n----\n";
  constexpr std::size_t max_ranks = 4096;  // More only costs time.
  try {
    dumps::Inputs inputs;
    for (std::size_t rank = 0; !input.empty() && rank < max_ranks; ++rank) {
      const auto file = input.substr(0, input.find(separator));
      input.remove_prefix(std::min(input.size(), file.size() + separator.size()));
      auto contents = dumps::parse_input("rank_" + std::to_string(rank), std::string{file});
      if (auto* dump = std::get_if<dumps::Dump>(&contents)) {
        inputs.dumps.push_back(std::move(*dump));
      } else {
        inputs.records.push_back(std::get<dumps::Record>(std::move(contents)));
      }
    }
    return reports::diagnose_inputs(std::move(inputs));
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto result = diagnosis_of(std::string{data, data + size});
  if (result) testing::render_all(std::vector{reports::report_of(*result)});
  return 0;
}
