#include <nccl.h>

#include "machine.hpp"

ncclResult_t ncclGetVersion(int* version) {
  *version = gpu_double::setting("HANGFUZZ_DOUBLE_NCCL", NCCL_VERSION_CODE);
  return ncclSuccess;
}
