// A double for CUDA and NCCL: it defines their C functions, on host memory and files. It is no evidence about
// hardware. It aborts the process, naming the rule, at whatever their documentation forbids.
//
//   HANGFUZZ_DOUBLE_DIR     an empty folder through which the processes talk (required)
//   HANGFUZZ_DOUBLE_GPUS    how many GPUs there are (64)
//   HANGFUZZ_DOUBLE_FAULT   N: a communicator's last member gets ncclRemoteError at its call N
//   HANGFUZZ_DOUBLE_NCCL    the version that NCCL reports, as 22105 for 2.21.5 (that of its header)
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace gpu_double {

[[noreturn]] void reject(const std::string& rule);
int setting(const char* name, int otherwise);

// For each stream, how many of its tasks are known to come before. Races are found from these, and so do not
// depend on timing.
using Knowledge = std::map<const CUstream_st*, std::uint64_t>;
void learn(Knowledge& knowledge, const Knowledge& other);
bool has_happened(const Knowledge& knowledge);

}  // namespace gpu_double

struct CUstream_st {
  int gpu = 0;
  std::deque<std::function<bool()>> tasks{};  // Each is tried again until it returns true.
  std::uint64_t finished = 0;
  gpu_double::Knowledge knowledge{};  // Of its last task.
  bool destroyed = false;
};

namespace gpu_double {

using Stream = CUstream_st;
using Lock = std::unique_lock<std::recursive_mutex>;

// Every function of the double holds this, as does the thread that runs the streams.
Lock lock();
// Lets go of the lock between looks.
void wait_until(Lock& held, const std::function<bool()>& done);

int& current_gpu();
// What any thread has seen finish: a rank need not wait for a call that its watchdog saw complete.
Knowledge& host_knowledge();
// The default stream is the current GPU's.
Stream& stream_of(cudaStream_t handle);
Stream& create_stream();
std::vector<Stream*> streams_of_current_gpu();

// Queuing a task is advance(), then touch() for each piece of device memory, then a push onto `tasks`.
void advance(Stream& stream);
enum class Access : std::uint8_t { read, write };
// Checks the access, and returns where the bytes really are. The pointer itself faults on the host.
std::byte* touch(const void* pointer, std::size_t bytes, Stream& stream, Access access);
// Makes the stream's next task wait for these.
void order_after(Stream& stream, const Knowledge& earlier);

void* allocate(std::size_t bytes, Stream& stream);
void release(void* pointer, Stream& stream);
bool is_device_memory(const void* pointer);

// NCCL's side: whether a call on a non-blocking communicator is still being put on this stream.
bool is_being_launched_on(const Stream& stream);

}  // namespace gpu_double
