// What recording costs: a 1 MiB all-reduce on real Gloo through hangfuzz, beside the same call made directly
// on LibTorch's process group. The two alternate in the same processes, and the medians are compared.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "hangfuzz/real/real.hpp"

namespace {

constexpr std::int64_t floats = 1 << 18;
constexpr int rounds = 400;
constexpr int calls_per_round = 10;

double microseconds_per_call(const std::function<void()>& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int made = 0; made < calls_per_round; ++made) call();
  return std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}.count() /
         calls_per_round;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void compare(hangfuzz::Rank& rank, const std::string& store_file) {
  auto options = c10d::ProcessGroupGloo::Options::create();
  options->devices = {c10d::ProcessGroupGloo::createDeviceForHostname("127.0.0.1")};
  const auto store = c10::make_intrusive<c10d::FileStore>(store_file, rank.world_size());
  const auto group =
      c10::make_intrusive<c10d::ProcessGroupGloo>(store, rank.id(), rank.world_size(), options);
  std::vector tensors{at::zeros({floats})};
  const hangfuzz::Buffer buffer =
      rank.view(tensors[0].data_ptr(), floats, hangfuzz::DType::f32, hangfuzz::Device::host(), nullptr);

  std::vector<double> direct;
  std::vector<double> recorded;
  std::vector<double> ratios;
  for (int round = 0; round < rounds; ++round) {
    for (const bool records : {round % 2 == 0, round % 2 != 0}) {
      if (records) {
        recorded.push_back(microseconds_per_call([&] { rank.world().all_reduce(buffer); }));
      } else {
        direct.push_back(microseconds_per_call([&] { group->allreduce(tensors)->wait(); }));
      }
    }
    ratios.push_back(recorded.back() / direct.back());
  }
  rank.world().barrier();
  if (rank.id() != 0) return;
  std::printf("| 1 MiB all-reduce on real Gloo, 2 ranks | us per call | ratio |\n|---|---|---|\n");
  std::printf("| ProcessGroupGloo, called directly | %.0f | 1 |\n", median(direct));
  std::printf("| hangfuzz, recorded and watched | %.0f | %.3f |\n", median(recorded), median(ratios));
}

}  // namespace

int main() {
  const auto file = std::filesystem::temp_directory_path() / ("hangfuzz-bench-" + std::to_string(getpid()));
  const hangfuzz::Loop loop{.body = [&](hangfuzz::Rank& rank) { compare(rank, file); }};
  const hangfuzz::Result result = hangfuzz::real::run(loop, {.backend = hangfuzz::Backend::gloo}, {2});
  std::filesystem::remove(file);
  for (const auto& problems : {result.findings, result.inconclusive}) {
    if (!problems.empty()) std::puts(problems.front().summary.c_str());
  }
  return result.verdict() == hangfuzz::Verdict::ok ? 0 : 1;
}
