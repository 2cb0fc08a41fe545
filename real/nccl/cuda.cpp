#include "hangfuzz/real/nccl/cuda.hpp"

#include <dlfcn.h>

#include <cstdint>
#include <limits>
#include <map>
#include <string>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::real::cuda {
namespace {

void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw TransportError{std::string{call} + ": " + cudaGetErrorString(status)};
}

// For destructors. An error here is sticky, so the next checked call reports it.
template <class Action>
void quietly_on(int gpu, Action action) noexcept {
  int before = gpu;
  cudaGetDevice(&before);
  if (before != gpu) cudaSetDevice(gpu);
  action();
  if (before != gpu) cudaSetDevice(before);
}

// A function of LibTorch's stable C interface, so that this module needs neither its headers nor its library.
using TorchStream = std::int32_t(std::int32_t gpu, void** stream);

TorchStream* find_torch_stream() {
  void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<TorchStream*>(
      dlsym(library != nullptr ? library : RTLD_DEFAULT, "aoti_torch_get_current_cuda_stream"));
}

std::map<int, Stream>& selected_streams() {
  static std::map<int, Stream> by_gpu;
  return by_gpu;
}

}  // namespace

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  int driver = 0;
  cudaDriverGetVersion(&driver);
  std::string lack = "CUDA sees no GPU";
  if (driver == 0) {
    lack = "this machine has no NVIDIA driver (libcuda.so.1)";
  } else if (status != cudaSuccess && status != cudaErrorNoDevice) {
    lack = std::string{"CUDA cannot start: "} + cudaGetErrorString(status);
  }
  throw Unsupported{"the nccl back end needs a GPU, but " + lack +
                    "; --backend gloo runs real ranks on CPUs"};
}

void select_gpu(int gpu) { check(cudaSetDevice(gpu), "cudaSetDevice"); }

OnGpu::OnGpu(int gpu) : gpu_(gpu) {
  check(cudaGetDevice(&before_), "cudaGetDevice");
  if (before_ != gpu_) select_gpu(gpu_);
}

OnGpu::~OnGpu() {
  if (before_ != gpu_) cudaSetDevice(before_);
}

void select_stream(int gpu, const Stream* stream) {
  selected_streams().erase(gpu);
  if (stream != nullptr) selected_streams().emplace(gpu, *stream);
}

Stream current_stream(int gpu) {
  if (const auto own = selected_streams().find(gpu); own != selected_streams().end()) return own->second;
  static TorchStream* const ask_torch = find_torch_stream();
  void* handle = nullptr;
  if (ask_torch != nullptr && ask_torch(gpu, &handle) != 0) {
    throw TransportError{"LibTorch has no current stream on GPU " + std::to_string(gpu)};
  }
  return {gpu, static_cast<cudaStream_t>(handle)};
}

std::shared_ptr<const Stream> create_stream(int gpu) {
  const OnGpu on{gpu};
  auto stream = std::make_shared<Stream>(Stream{gpu});
  check(cudaStreamCreateWithFlags(&stream->handle, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return {stream.get(), [stream](const Stream* /*same*/) {
            quietly_on(stream->gpu, [&] { cudaStreamDestroy(stream->handle); });
          }};
}

Event::Event(Stream stream) : stream_(stream) {
  const OnGpu on{stream.gpu};
  check(cudaEventCreateWithFlags(&handle_, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  check(cudaEventRecord(handle_, stream.handle), "cudaEventRecord");
}

Event::~Event() {
  quietly_on(stream_.gpu, [&] { cudaEventDestroy(handle_); });
}

bool Event::reached() const {
  const cudaError_t status = cudaEventQuery(handle_);
  if (status == cudaErrorNotReady) {
    cudaGetLastError();  // Or LibTorch's check after its next kernel launch could take it for a failure.
    return false;
  }
  check(status, "cudaEventQuery");
  return true;
}

void Event::synchronize() const { check(cudaEventSynchronize(handle_), "cudaEventSynchronize"); }

void Event::hold_back(Stream other) const {
  if (other == stream_) return;
  const OnGpu on{other.gpu};
  check(cudaStreamWaitEvent(other.handle, handle_, 0), "cudaStreamWaitEvent");
}

std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) {
  const OnGpu on{stream.gpu};
  void* memory = nullptr;
  check(cudaMallocAsync(&memory, bytes, stream.handle), "cudaMallocAsync");
  return {memory,
          [stream](void* freed) { quietly_on(stream.gpu, [&] { cudaFreeAsync(freed, stream.handle); }); }};
}

void keep_freed_memory(int gpu) {
  cudaMemPool_t pool = nullptr;
  check(cudaDeviceGetDefaultMemPool(&pool, gpu), "cudaDeviceGetDefaultMemPool");
  std::uint64_t threshold = std::numeric_limits<std::uint64_t>::max();
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold),
        "cudaMemPoolSetAttribute");
}

std::shared_ptr<void> allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "cudaMallocHost");
  return {memory, cudaFreeHost};
}

void zero(void* memory, std::size_t bytes, Stream stream) {
  const OnGpu on{stream.gpu};
  check(cudaMemsetAsync(memory, 0, bytes, stream.handle), "cudaMemsetAsync");
}

void copy(void* to, const void* from, std::size_t bytes, Transport::Direction direction, Stream stream) {
  using enum Transport::Direction;
  const cudaMemcpyKind kind = direction == to_host     ? cudaMemcpyDeviceToHost
                              : direction == to_device ? cudaMemcpyHostToDevice
                                                       : cudaMemcpyDeviceToDevice;
  const OnGpu on{stream.gpu};
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream.handle), "cudaMemcpyAsync");
}

void run_on_host(std::function<void()> action, Stream stream) {
  using Action = std::function<void()>;
  const auto run_once = [](void* queued) { (*std::unique_ptr<Action>{static_cast<Action*>(queued)})(); };
  const OnGpu on{stream.gpu};
  check(cudaLaunchHostFunc(stream.handle, run_once, std::make_unique<Action>(std::move(action)).release()),
        "cudaLaunchHostFunc");
}

void synchronize(Stream stream) {
  const OnGpu on{stream.gpu};
  check(cudaStreamSynchronize(stream.handle), "cudaStreamSynchronize");
}

void synchronize_gpu(int gpu) {
  const OnGpu on{gpu};
  check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
}

}  // namespace hangfuzz::real::cuda
