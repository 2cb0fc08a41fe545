// The other half of the seam: every call into NCCL is made in library.cpp. Errors become TransportError.
#pragma once

#include <nccl.h>

#include <list>
#include <mutex>
#include <span>
#include <string>

#include "hangfuzz/real/nccl/cuda.hpp"

namespace hangfuzz::real::nccl {

struct Comm {
  ncclComm_t handle = nullptr;  // NCCL's own thread writes it when a split is done, so a Comm never moves.
  int gpu = 0;
  int index = 0;
  int size = 1;
  bool ready = false;  // Until then no other thread may look at `handle`.
};

// The process's communicators. They are non-blocking, because only those can be aborted while they connect.
// One lock covers every call: ncclCommGetAsyncError is not safe beside another call on its communicator, and
// nothing may be called during or after an abort.
class Library {
 public:
  // Throws Unsupported if the NCCL that was loaded is too old. It may be older than the one built against.
  static void check_version();
  static std::string make_id();
  // These two block until all members have called them. An `index` below 0 joins no child, and gives null.
  const Comm& connect(const std::string& id, int index, int size, int gpu);
  const Comm* split(const Comm& parent, int color, int index, int size);

  // Returns when the kernels are on the stream.
  void enqueue(const Comm& comm, std::span<const Transfer> transfers, cuda::Stream stream);

  // Throws a communicator's asynchronous error. It does nothing while another thread is inside NCCL.
  void check();
  void abort();
  void close();

 private:
  std::unique_lock<std::mutex> enter();
  void settle(const Comm& comm, const char* call);

  std::mutex mutex_;
  std::list<Comm> comms_;  // In the order of their creation.
  bool aborted_ = false;
};

}  // namespace hangfuzz::real::nccl
