// The double is only worth what it rejects.
#include <gtest/gtest.h>
#include <nccl.h>

#include <cstring>

#include "real/scratch.hpp"

namespace {

class DoubleDeathTest : public ::testing::Test {
 protected:
  // Call it inside the dying child, since the double's thread would not survive a fork.
  void open() {
    ncclUniqueId id{};
    ncclGetUniqueId(&id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclCommInitRankConfig(&comm_, 1, id, 0, &config);
    settle();
    cudaStreamCreateWithFlags(&side_, cudaStreamNonBlocking);
    cudaMallocAsync(&memory_, sizeof(float), nullptr);
    cudaStreamSynchronize(nullptr);
  }
  void settle() {
    for (ncclResult_t state = ncclInProgress; state == ncclInProgress;) ncclCommGetAsyncError(comm_, &state);
  }
  void reduce() { ncclAllReduce(memory_, memory_, 1, ncclFloat32, ncclSum, comm_, side_); }
  void read() { cudaMemcpyAsync(&value_, memory_, sizeof value_, cudaMemcpyDeviceToHost, nullptr); }

  hangfuzz::testing::Scratch scratch_;
  ncclComm_t comm_ = nullptr;
  cudaStream_t side_ = nullptr;
  void* memory_ = nullptr;
  float value_ = 0;
};

TEST_F(DoubleDeathTest, AcceptsWhatIsRight) {
  EXPECT_EXIT((open(), reduce(), settle(), cudaStreamSynchronize(side_), read(), _exit(0)),
              ::testing::ExitedWithCode(0), "");
}

TEST_F(DoubleDeathTest, RejectsWhatTheDocumentationForbids) {
  EXPECT_DEATH((open(), cudaSetDevice(1), reduce()), "wrong current device");
  EXPECT_DEATH((open(), std::memset(memory_, 0, sizeof(float))), "");
  EXPECT_DEATH((open(), reduce(), settle(), read()),
               "before the stream that last touched it is synchronised");
  EXPECT_DEATH((open(), reduce(), cudaStreamSynchronize(side_)), "while an NCCL call on it is in progress");
  EXPECT_DEATH((open(), reduce(), reduce()), "while its last call is in progress");
  EXPECT_DEATH((open(), ncclGroupEnd()), "unbalanced group");
  EXPECT_DEATH((open(), ncclGroupStart(), reduce(), cudaStreamSynchronize(side_)), "unbalanced group");
  EXPECT_DEATH((open(), ncclCommAbort(comm_), reduce()), "after its abort");
  EXPECT_DEATH((open(), cudaFreeAsync(memory_, nullptr), read()), "do not fit its direction");
}

}  // namespace
