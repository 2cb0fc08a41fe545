// Half of the seam: every call into the CUDA runtime is made in cuda.cpp. Errors become TransportError.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <memory>

#include "hangfuzz/real/transport.hpp"

namespace hangfuzz::real::cuda {

// Throws Unsupported, naming what is missing, rather than return 0.
int count_gpus();
void select_gpu(int gpu);

// Makes a GPU the thread's current one for as long as it lives.
class OnGpu {
 public:
  explicit OnGpu(int gpu);
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;
  ~OnGpu();

 private:
  int gpu_;
  int before_ = 0;
};

struct Stream {
  int gpu = 0;
  cudaStream_t handle = nullptr;

  auto operator<=>(const Stream&) const = default;
};

// The selected stream. With none, LibTorch's current one if the program has LibTorch's CUDA library, and else
// the default one.
Stream current_stream(int gpu);
void select_stream(int gpu, const Stream* stream);
// It does not wait for the default stream, nor that for it.
std::shared_ptr<const Stream> create_stream(int gpu);

// The end of a stream at the time of its creation.
class Event {
 public:
  explicit Event(Stream stream);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  [[nodiscard]] Stream stream() const { return stream_; }
  [[nodiscard]] bool reached() const;
  void synchronize() const;
  void hold_back(Stream other) const;

 private:
  Stream stream_;
  cudaEvent_t handle_ = nullptr;
};

// Allocated and freed in the stream's order, since cudaMalloc and cudaFree may wait for a stuck kernel.
std::shared_ptr<void> allocate(std::size_t bytes, Stream stream);
// Freed memory then stays with the process, to be used again.
void keep_freed_memory(int gpu);
std::shared_ptr<void> allocate_pinned(std::size_t bytes);

// These three are queued. `action` runs on a thread of CUDA's, and must not call into it.
void zero(void* memory, std::size_t bytes, Stream stream);
void copy(void* to, const void* from, std::size_t bytes, Transport::Direction direction, Stream stream);
void run_on_host(std::function<void()> action, Stream stream);

void synchronize(Stream stream);
void synchronize_gpu(int gpu);

}  // namespace hangfuzz::real::cuda
