// What only the NCCL back end does. All but the first test run on the double.
#include <gmock/gmock.h>

#include "real/jobs.hpp"
#include "real/operations.hpp"

namespace hangfuzz::testing {
namespace {

using ::testing::HasSubstr;

class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { unsetenv(name_); }

 private:
  const char* name_;
};

TEST(Nccl, TheRealLibrarySaysWhatIsMissing) {
  const Setting no_gpus{"CUDA_VISIBLE_DEVICES", ""};
  const Result result = real::run(every_operation(), {.backend = Backend::nccl}, {2});
  EXPECT_THAT(outcome_of(result), HasSubstr("inconclusive: the nccl back end needs a GPU, but"));
}

TEST(NcclDouble, AnOldNcclIsRefusedByItsVersion) {
  const Scratch scratch;
  const auto outcome_under = [&](const char* version) {
    const Setting loaded{"HANGFUZZ_DOUBLE_NCCL", version};
    return outcome_of(real::run(every_operation(), {}, {2}, options_for(Backend::nccl, scratch)));
  };
  EXPECT_THAT(outcome_under("22105"),
              HasSubstr("inconclusive: the nccl back end needs NCCL 2.22 or later, and 2.21"));
  EXPECT_THAT(outcome_under("2708"), HasSubstr("and 2.7 was loaded"));
  EXPECT_EQ(outcome_under("22203"), "ok");
}

TEST(NcclDouble, RanksShareAGpuOnlyIfAsked) {
  const Setting one_gpu{"HANGFUZZ_DOUBLE_GPUS", "1"};
  const Scratch scratch;
  real::Options options = options_for(Backend::nccl, scratch);
  EXPECT_THAT(outcome_of(real::run(every_operation(), {}, {3}, options)),
              HasSubstr("3 ranks need as many GPUs, and this machine has 1"));
  options.share_gpus = true;
  EXPECT_EQ(outcome_of(real::run(every_operation(), {}, {3}, options)), "ok");
}

TEST(NcclDouble, TwoRanksOnOneGpuGetNcclsError) {
  const Result result = run_real(Backend::nccl, 2, [](Rank& rank) {
    rank.world().all_reduce(rank.zeros(1, DType::f32, Device::gpu(0)));
  });
  EXPECT_EQ(result.verdict(), Verdict::crash);
  EXPECT_THAT(outcome_of(result), HasSubstr("Duplicate GPU"));
}

TEST(NcclDouble, AnAsynchronousErrorAbortsEveryCommunicator) {
  const Setting fault{"HANGFUZZ_DOUBLE_FAULT", "3"};
  const Loop loop{.body = [](Rank& rank) {
    rank.new_group({0, 1}).barrier();
    for (int step = 0; step < 5; ++step) rank.world().barrier();
  }};
  const Scratch scratch;
  const Result result = real::run(loop, {}, {2}, options_for(Backend::nccl, scratch));
  EXPECT_THAT(outcome_of(result), HasSubstr("crash: rank 1 crashed: "));
  EXPECT_THAT(outcome_of(result), HasSubstr("network error"));
  const auto is_abort = [](const auto& file) {
    return file.path().string().find("-aborted") != std::string::npos;
  };
  EXPECT_EQ(std::ranges::count_if(std::filesystem::directory_iterator{scratch.path()}, is_abort), 4);
}

TEST(NcclDouble, TheHostRunsAheadOfItsCalls) {
  const Result result = run_real(Backend::nccl, 2, [](Rank& rank) {
    const Buffer value = rank.buffer({1});
    rank.world().barrier();
    if (rank.id() == 1) rank.store().get("rank 0 went on");
    rank.world().all_reduce(value);
    rank.world().async().all_reduce(value).wait();
    value.scale(2);
    rank.store().set("rank 0 went on", "");
    if (value.item() != 8) throw std::runtime_error{"wrong value"};
  });
  EXPECT_EQ(outcome_of(result), "ok");
}

TEST(NcclDouble, EventsOrderAKernelsStreamAgainstCalls) {
  const auto body = [](bool waits) {
    return [waits](Rank& rank) {
      const Buffer value = rank.buffer({1});
      const GpuStream side = rank.new_stream();
      const auto stream_of_a_kernel = [&] {
        void* given = nullptr;
        rank.launch({.writes = {value}}, [&](void* stream) { given = stream; });
        return given;
      };
      rank.set_stream(side);
      const void* on_side = stream_of_a_kernel();
      value.scale(3);
      const Work scaled = rank.record_event();
      rank.set_stream({rank.current_device()});
      if (waits) scaled.wait();
      if (!rank.has_gpus() || on_side == stream_of_a_kernel()) throw std::runtime_error{"wrong stream"};
      rank.world().all_reduce(value);
      const Work reduced = rank.record_event();
      reduced.synchronize();
      if (!reduced.is_completed() || value.item() != 6) throw std::runtime_error{"wrong value"};
    };
  };
  EXPECT_EQ(outcome_of(run_real(Backend::nccl, 2, body(true))), "ok");
  EXPECT_THAT(outcome_of(run_real(Backend::nccl, 2, body(false))), HasSubstr("killed by SIGABRT"));
}

TEST(NcclDouble, ARankSendsToItselfInABatch) {
  const Result result = run_real(Backend::nccl, 2, [](Rank& rank) {
    const Buffer got = rank.zeros(1);
    rank.world().batch({P2POp::send(rank.buffer({7}), rank.id()), P2POp::recv(got, rank.id())});
    if (got.item() != 7) throw std::runtime_error{"wrong value"};
  });
  EXPECT_EQ(outcome_of(result), "ok");
}

TEST(NcclDouble, ALoopThatReadsWithoutWaitingIsRejected) {
  const Result result = run_real(Backend::nccl, 1, [](Rank& rank) {
    const Buffer value = rank.zeros(1);
    rank.world().async().all_reduce(value);
    static_cast<void>(value.item());
  });
  EXPECT_EQ(outcome_of(result), "crash: rank 0 crashed: killed by SIGABRT");
}

}  // namespace
}  // namespace hangfuzz::testing
