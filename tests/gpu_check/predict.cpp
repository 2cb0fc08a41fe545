// gpu_predict FILE: writes the simulator's prediction for every scenario and its fix, under NCCL's rules, and
// renews the committed cases on which they rest.
#include <iostream>

#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/json_fields.hpp"
#include "real/forecast.hpp"

int main(int argc, char** argv) try {
  using namespace hangfuzz;
  if (argc != 2) throw BadInput{"usage: gpu_predict FILE"};
  const auto predictions = testing::forecast_scenarios(Backend::nccl);
  for (const testing::Prediction& prediction : predictions) {
    if (!prediction.finding) continue;
    write_file(testing::committed_case(prediction.saved.job.target), to_text(prediction.saved) + "\n");
  }
  testing::save_predictions(argv[1], predictions);
  std::cout << predictions.size() << " predictions\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
