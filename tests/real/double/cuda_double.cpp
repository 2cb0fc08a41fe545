// The CUDA runtime's functions. See machine.hpp.
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "machine.hpp"

using namespace gpu_double;

struct CUevent_st {
  int gpu;
  std::optional<Knowledge> recorded{};
};

namespace {

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

Stream& ready_stream(cudaStream_t handle) {
  Stream& stream = stream_of(handle);
  if (stream.gpu != current_gpu()) reject("wrong current device: the stream is another GPU's");
  if (last_error() != cudaSuccess) reject("an error is left for the next kernel launch's check to find");
  if (is_being_launched_on(stream)) reject("a stream is used while an NCCL call on it is in progress");
  return stream;
}

const Knowledge& recorded(cudaEvent_t event) {
  if (!event->recorded) reject("an event is used before it is recorded");
  return *event->recorded;
}

cudaError_t block_for(Lock& held, const Knowledge knowledge) {  // NOLINT(performance-unnecessary-value-param)
  wait_until(held, [&] { return has_happened(knowledge); });
  learn(host_knowledge(), knowledge);
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-*, cppcoreguidelines-owning-memory, cppcoreguidelines-no-malloc): CUDA's own
// signatures.
extern "C" {

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "an error of the double";
}

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = setting("HANGFUZZ_DOUBLE_GPUS", 64);
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDevice(int* gpu) {
  *gpu = current_gpu();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  if (gpu < 0 || gpu >= setting("HANGFUZZ_DOUBLE_GPUS", 64)) reject("there is no such GPU");
  current_gpu() = gpu;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  Lock held = lock();
  Knowledge all;
  for (Stream* stream : streams_of_current_gpu()) learn(all, stream->knowledge);
  return block_for(held, all);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  if (flags != cudaStreamNonBlocking)
    reject("a blocking stream waits for the default one, which is not modelled");
  const Lock held = lock();
  *stream = &create_stream();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Lock held = lock();
  stream_of(stream).destroyed = true;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  Lock held = lock();
  return block_for(held, ready_stream(stream).knowledge);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const Lock held = lock();
  order_after(ready_stream(stream), recorded(event));
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st{current_gpu()};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  const Lock held = lock();
  const Stream& stream = ready_stream(handle);
  if (stream.gpu != event->gpu) reject("wrong device: an event is recorded on another GPU's stream");
  event->recorded = stream.knowledge;
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const Lock held = lock();
  if (!has_happened(recorded(event))) return last_error() = cudaErrorNotReady;
  learn(host_knowledge(), recorded(event));
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  Lock held = lock();
  return block_for(held, recorded(event));
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int) {
  *pool = nullptr;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  const Lock held = lock();
  *pointer = allocate(bytes, ready_stream(stream));
  return *pointer == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
}

// Another thread may free while a launch is in progress: nothing is promised about their order.
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  const Lock held = lock();
  release(pointer, stream_of(stream));
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  *pointer = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* pointer) {
  Lock held = lock();
  for (Stream* stream : streams_of_current_gpu()) block_for(held, stream->knowledge);
  std::free(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t bytes, cudaStream_t handle) {
  const Lock held = lock();
  Stream& stream = ready_stream(handle);
  advance(stream);
  stream.tasks.emplace_back([to = touch(pointer, bytes, stream, Access::write), value, bytes] {
    if (bytes > 0) std::memset(to, value, bytes);
    return true;
  });
  return cudaSuccess;
}

// Host memory is treated as pinned, the stricter case: the copy happens only when the stream gets to it.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t handle) {
  const Lock held = lock();
  if (is_device_memory(to) == (kind == cudaMemcpyDeviceToHost) ||
      is_device_memory(from) == (kind == cudaMemcpyHostToDevice)) {
    reject("a copy's pointers do not fit its direction");
  }
  Stream& stream = ready_stream(handle);
  advance(stream);
  if (kind != cudaMemcpyHostToDevice) from = touch(from, bytes, stream, Access::read);
  if (kind != cudaMemcpyDeviceToHost) to = touch(to, bytes, stream, Access::write);
  stream.tasks.emplace_back([=] {
    std::memmove(to, from, bytes);
    return true;
  });
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t handle, cudaHostFn_t function, void* argument) {
  const Lock held = lock();
  Stream& stream = ready_stream(handle);
  advance(stream);
  stream.tasks.emplace_back([=] {
    function(argument);
    return true;
  });
  return cudaSuccess;
}

}  // extern "C"
// NOLINTEND(readability-*, cppcoreguidelines-owning-memory, cppcoreguidelines-no-malloc)
