// The input is what `--json` wrote.
#include <cstdint>

#include "hangfuzz/trace/errors.hpp"
#include "render.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::vector<hangfuzz::reports::Report> reports;
  try {
    reports = hangfuzz::reports::from_saved(std::string{data, data + size});
  } catch (const hangfuzz::BadInput&) {
    return 0;
  }
  hangfuzz::testing::render_all(reports);
  return 0;
}
