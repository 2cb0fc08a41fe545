// NCCL's functions, for non-blocking communicators. See machine.hpp.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <list>
#include <set>
#include <sstream>
#include <thread>
#include <tuple>
#include <utility>

#include "kernel.hpp"
#include "machine.hpp"

using namespace gpu_double;
using hangfuzz::Op;

struct ncclComm {
  std::string path;
  int rank;
  int size;
  int gpu;
  // While a call is in progress: what ncclCommGetAsyncError does towards it. True when it has taken effect.
  std::function<bool()> unfinished{};
  const Stream* launching_on = nullptr;
  ncclResult_t error = ncclSuccess;
  std::map<std::tuple<Op, int>, std::uint64_t> sequences{};
  int launches = 0;
  Knowledge last{};  // Of its latest kernel.
  bool finalized = false;
  bool gone = false;
};

namespace {

struct Group {
  int depth = 0;
  ncclComm* comm = nullptr;
  Stream* stream = nullptr;
  std::vector<Kernel> kernels{};
};

Group& group() {
  thread_local Group open;
  return open;
}

// Never freed, so that a use after an abort can be told.
std::list<ncclComm>& comms() {
  static auto* const all = new std::list<ncclComm>;
  return *all;
}

ncclComm& alive(ncclComm_t comm) {
  if (comm == nullptr) reject("a communicator is null");
  if (comm->gone) reject("a communicator is used after its abort or destruction");
  return *comm;
}

ncclComm& idle(ncclComm_t comm) {
  if (alive(comm).unfinished) reject("a communicator is used while its last call is in progress");
  if (comm->finalized) reject("a communicator is used after ncclCommFinalize");
  if (comm->gpu != current_gpu()) reject("wrong current device for the communicator");
  return *comm;
}

void require_no_group() {
  if (group().depth > 0) reject("unbalanced group: a group is still open");
}

void require_non_blocking(const ncclConfig_t* config) {
  if (config == nullptr || config->magic != 0xcafebeef) reject("the configuration is not initialised");
  if (config->blocking != 0) reject("a blocking communicator cannot be aborted safely");
}

// What each member has posted, once all have.
std::optional<std::vector<std::string>> meet(const ncclComm& comm, const std::string& occasion) {
  std::vector<std::string> posts;
  for (int member = 0; member < comm.size; ++member) {
    auto text = collect(comm.path + occasion + std::to_string(member));
    if (!text) return std::nullopt;
    posts.push_back(*std::move(text));
  }
  return posts;
}

// A first collective connects all members, and a first send or recv its direction. Never blocks.
bool connect(const ncclComm& comm, const std::vector<Kernel>& kernels) {
  std::vector<std::string> awaited;
  for (const Kernel& kernel : kernels) {
    const bool collective = is_collective(kernel.op);
    if (!collective && kernel.peer == comm.rank) continue;
    const std::string connection = kernel.path.substr(0, kernel.path.rfind('-')) + "-connected";
    if (const auto own = connection + std::to_string(comm.rank); !collect(own)) post(own, "");
    for (int member = 0; member < comm.size; ++member) {
      if (collective || member == kernel.peer) awaited.push_back(connection + std::to_string(member));
    }
  }
  return std::ranges::all_of(awaited, [](const std::string& path) { return collect(path).has_value(); });
}

void launch(ncclComm& comm, Stream& stream, std::vector<Kernel> kernels) {
  order_after(stream, comm.last);  // NCCL orders one communicator's kernels, whatever their streams.
  advance(stream);
  for (Kernel& kernel : kernels) {
    kernel.input = touch(kernel.input, kernel.input_bytes(), stream, Access::read);
    kernel.output = touch(kernel.output, kernel.output_bytes(), stream, Access::write);
  }
  comm.last = stream.knowledge;
  const bool fails = ++comm.launches == setting("HANGFUZZ_DOUBLE_FAULT", 0) && comm.rank == comm.size - 1;
  stream.tasks.emplace_back([&comm, fails, kernels = std::move(kernels)]() mutable {
    if (fails) comm.error = ncclRemoteError;
    if (comm.gone || fails) return comm.gone;
    bool done = true;
    for (Kernel& kernel : kernels) done = kernel.advance() && done;
    return done;
  });
}

ncclResult_t add(Kernel kernel, const void* input, void* output, ncclComm_t handle, cudaStream_t on) {
  const Lock held = lock();
  ncclComm& comm = idle(handle);
  Stream& stream = stream_of(on);
  if (stream.gpu != comm.gpu) reject("wrong device: the stream is not on the communicator's GPU");
  if (kernel.peer < 0 || kernel.peer >= comm.size) reject("a root or a peer is outside the communicator");
  if (comm.error != ncclSuccess) return comm.error;
  if (kernel.count == 0 && is_collective(kernel.op)) return ncclSuccess;  // NCCL drops these.

  kernel.input = static_cast<const std::byte*>(input);
  kernel.output = static_cast<std::byte*>(output);
  kernel.rank = comm.rank;
  kernel.size = comm.size;
  std::ostringstream path;
  if (is_collective(kernel.op)) {
    path << comm.path << "-call-" << ++comm.sequences[{}];
  } else {
    const bool sends = kernel.op == Op::send;
    path << comm.path << "-from" << (sends ? comm.rank : kernel.peer) << "-to"
         << (sends ? kernel.peer : comm.rank) << '-' << ++comm.sequences[{kernel.op, kernel.peer}];
  }
  kernel.path = path.str();

  ncclGroupStart();
  if (group().comm != nullptr && (group().comm != &comm || group().stream != &stream)) {
    reject("a group with several communicators or streams is not modelled");
  }
  group().comm = &comm;
  group().stream = &stream;
  group().kernels.push_back(std::move(kernel));
  return ncclGroupEnd();
}

}  // namespace

bool gpu_double::is_being_launched_on(const Stream& stream) {
  if (group().stream == &stream) reject("unbalanced group: a stream is used while a group on it is open");
  return std::ranges::count(comms(), &stream, &ncclComm::launching_on) > 0;
}

// NOLINTBEGIN(readability-*): NCCL's own signatures.
extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t) {
  const Lock held = lock();
  return std::ranges::count(comms(), ncclInvalidUsage, &ncclComm::error) > 0 ? "Duplicate GPU detected" : "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int made = 0;
  *id = {};
  (std::to_string(getpid()) + "-" + std::to_string(++made)).copy(id->internal, sizeof id->internal);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const Lock held = lock();
  require_no_group();
  require_non_blocking(config);
  const char* folder = std::getenv("HANGFUZZ_DOUBLE_DIR");
  if (folder == nullptr) reject("HANGFUZZ_DOUBLE_DIR is not set");
  if (rank < 0 || rank >= size) reject("a rank is outside its communicator");
  ncclComm& comm =
      comms().emplace_back(ncclComm{std::string{folder} + "/" + id.internal, rank, size, current_gpu()});
  const char* host = std::getenv("NCCL_HOSTID");
  post(comm.path + "-init" + std::to_string(rank), std::to_string(comm.gpu) + (host == nullptr ? "" : host));
  comm.unfinished = [&comm] {
    const auto gpus = meet(comm, "-init");
    if (gpus && std::set(gpus->begin(), gpus->end()).size() < gpus->size()) comm.error = ncclInvalidUsage;
    return gpus.has_value();
  };
  *made = &comm;
  return ncclInProgress;
}

ncclResult_t ncclCommSplit(ncclComm_t handle, int color, int key, ncclComm_t* made, ncclConfig_t* config) {
  const Lock held = lock();
  require_no_group();
  require_non_blocking(config);
  ncclComm& parent = idle(handle);
  if (!has_happened(parent.last)) reject("a communicator is split while it has operations outstanding");
  const std::string occasion = "-split" + std::to_string(++parent.sequences[{Op::split, 0}]) + ".";
  post(parent.path + occasion + std::to_string(parent.rank),
       std::to_string(color) + " " + std::to_string(key));
  *made = nullptr;
  parent.unfinished = [=, &parent] {
    const auto posts = meet(parent, occasion);
    if (!posts || color == NCCL_SPLIT_NOCOLOR) return posts.has_value();
    ncclComm& child = comms().emplace_back(
        ncclComm{parent.path + occasion + "color" + std::to_string(color), 0, 0, parent.gpu});
    for (int member = 0; member < parent.size; ++member) {
      int its_color = 0;
      int its_key = 0;
      std::istringstream{(*posts)[member]} >> its_color >> its_key;
      child.size += its_color == color;
      child.rank += its_color == color && std::pair{its_key, member} < std::pair{key, parent.rank};
    }
    // PyTorch reports that the child can be handed over after its parent is ready.
    std::thread{[made, &child] {
      usleep(2000);
      const Lock later = lock();
      *made = &child;
    }}.detach();
    return true;
  };
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  const Lock held = lock();
  ncclComm& comm = alive(handle);
  if (comm.unfinished && comm.unfinished()) comm.unfinished = {};
  *state = comm.unfinished ? ncclInProgress : comm.error;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  const Lock held = lock();
  require_no_group();
  ncclComm& comm = idle(handle);
  comm.finalized = true;
  post(comm.path + "-end" + std::to_string(comm.rank), "");
  comm.unfinished = [&comm] { return has_happened(comm.last) && meet(comm, "-end"); };
  return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  const Lock held = lock();
  if (!alive(handle).finalized || handle->unfinished)
    reject("a communicator is destroyed before it is finalized");
  handle->gone = true;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  const Lock held = lock();
  alive(handle).gone = true;
  handle->launching_on = nullptr;
  post(handle->path + "-aborted" + std::to_string(handle->rank), "");
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group().depth;
  return ncclSuccess;
}

// The kernels reach the stream at the second look at the communicator, or later if they must connect.
ncclResult_t ncclGroupEnd() {
  const Lock held = lock();
  if (group().depth == 0) reject("unbalanced group: ncclGroupEnd without ncclGroupStart");
  if (--group().depth > 0 || group().comm == nullptr) return ncclSuccess;
  Group closed = std::exchange(group(), {});
  ncclComm& comm = *closed.comm;
  comm.launching_on = closed.stream;
  comm.unfinished = [closed = std::move(closed), caller = host_knowledge(), looked = false]() mutable {
    if (!std::exchange(looked, true) || !connect(*closed.comm, closed.kernels)) return false;
    learn(closed.stream->knowledge, caller);
    launch(*closed.comm, *closed.stream, std::move(closed.kernels));
    closed.comm->launching_on = nullptr;
    return true;
  };
  return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return add({.op = Op::all_reduce, .count = count, .type = type, .reduction = op}, input, output, comm,
             stream);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return add({.op = Op::broadcast, .count = count, .type = type, .peer = root}, input, output, comm, stream);
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return add({.op = Op::reduce, .count = count, .type = type, .reduction = op, .peer = root}, input, output,
             comm, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return add({.op = Op::all_gather, .count = count, .type = type}, input, output, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add({.op = Op::reduce_scatter, .count = count, .type = type, .reduction = op}, input, output, comm,
             stream);
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add({.op = Op::send, .count = count, .type = type, .peer = peer}, input, nullptr, comm, stream);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add({.op = Op::recv, .count = count, .type = type, .peer = peer}, nullptr, output, comm, stream);
}

}  // extern "C"
// NOLINTEND(readability-*)
