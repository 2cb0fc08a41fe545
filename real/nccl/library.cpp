#include "hangfuzz/real/nccl/library.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <utility>

#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::real::nccl {
namespace {

// ncclCommSplit came in 2.18, and aborts in a group in 2.22. cmake/RealLibraries.cmake asks for the same.
constexpr int oldest_version = NCCL_VERSION(2, 22, 0);

std::string name_of_version(int code) {
  const int major_unit = code < NCCL_VERSION(2, 9, 0) ? 1000 : 10000;
  return std::to_string(code / major_unit) + "." + std::to_string(code % major_unit / 100);
}

void require(ncclResult_t status, const char* call) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  const std::string detail = ncclGetLastError(nullptr);
  throw TransportError{std::string{call} + ": " + ncclGetErrorString(status) +
                       (detail.empty() ? "" : ": " + detail)};
}

ncclResult_t state_of(const Comm& comm) {
  // Some versions hand over a split's child only after its parent is ready again.
  if (comm.handle == nullptr) return ncclInProgress;
  ncclResult_t state = ncclSuccess;
  require(ncclCommGetAsyncError(comm.handle, &state), "ncclCommGetAsyncError");
  return state;
}

ncclConfig_t non_blocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

// As in PyTorch, a bool is a byte whose sum is its maximum.
ncclRedOp_t reduce_op(const Transfer& transfer) {
  const bool logical = transfer.dtype == DType::boolean;
  switch (transfer.reduction) {
    case Reduction::avg:
      return ncclAvg;
    case Reduction::product:
      return logical ? ncclMin : ncclProd;
    case Reduction::min:
      return ncclMin;
    case Reduction::max:
      return ncclMax;
    default:
      return logical ? ncclMax : ncclSum;
  }
}

// NCCL has no i16. Such buffers are never reduced, so any type of their width moves them.
ncclDataType_t data_type(DType dtype) {
  constexpr std::array types{ncclFloat16, ncclBfloat16, ncclFloat32, ncclFloat64, ncclInt8,
                             ncclUint8,   ncclFloat16,  ncclInt32,   ncclInt64,   ncclUint8};
  return types.at(static_cast<std::size_t>(dtype));
}

// The NCCL calls of one transfer. They go inside a group.
class Calls {
 public:
  Calls(const Comm& comm, const Transfer& transfer, cudaStream_t stream)
      : comm_(comm), transfer_(transfer), type_(data_type(transfer.dtype)), stream_(stream) {}

  void make() const {
    const auto [in, in_count] = transfer_.input;
    const auto [out, out_count] = transfer_.output;
    const auto sent = static_cast<std::size_t>(in_count);
    const auto received = static_cast<std::size_t>(out_count);
    const int root = transfer_.peer;
    const ncclRedOp_t op = reduce_op(transfer_);
    switch (transfer_.op) {
      case Op::all_reduce:
        return require(ncclAllReduce(in, out, sent, type_, op, comm_.handle, stream_), "ncclAllReduce");
      case Op::broadcast:
        return require(ncclBroadcast(in, out, received, type_, root, comm_.handle, stream_), "ncclBroadcast");
      case Op::reduce:
        return require(ncclReduce(in, out, sent, type_, op, root, comm_.handle, stream_), "ncclReduce");
      case Op::all_gather:
        return require(ncclAllGather(in, out, sent, type_, comm_.handle, stream_), "ncclAllGather");
      case Op::reduce_scatter:
        return require(ncclReduceScatter(in, out, received, type_, op, comm_.handle, stream_),
                       "ncclReduceScatter");
      // Sends and recvs make the rest, as in PyTorch: NCCL has had calls for them only since 2.28.
      case Op::gather:
        if (comm_.index == root) with_each_member(Op::recv, transfer_.output, {});
        return transfer(Op::send, transfer_.input, root);
      case Op::scatter:
        if (comm_.index == root) with_each_member(Op::send, transfer_.input, {});
        return transfer(Op::recv, transfer_.output, root);
      case Op::all_to_all:
        with_each_member(Op::send, transfer_.input, transfer_.input_splits);
        return with_each_member(Op::recv, transfer_.output, transfer_.output_splits);
      default:
        return transfer(transfer_.op, transfer_.op == Op::send ? transfer_.input : transfer_.output,
                        transfer_.peer);
    }
  }

 private:
  void transfer(Op op, Elements elements, int peer) const {
    const auto count = static_cast<std::size_t>(elements.count);
    if (op == Op::send)
      return require(ncclSend(elements.data, count, type_, peer, comm_.handle, stream_), "ncclSend");
    require(ncclRecv(elements.data, count, type_, peer, comm_.handle, stream_), "ncclRecv");
  }

  // Empty parts too, whose address may be null: NCCL pairs them like any other.
  void with_each_member(Op op, Elements whole, std::span<const std::int64_t> splits) const {
    std::byte* part = whole.data;
    for (int member = 0; member < comm_.size; ++member) {
      const std::int64_t count = splits.empty() ? whole.count / comm_.size : splits[member];
      transfer(op, {part, count}, member);
      part += static_cast<std::size_t>(count) * size_of(transfer_.dtype);
    }
  }

  Comm comm_;
  Transfer transfer_;
  ncclDataType_t type_;
  cudaStream_t stream_;
};

}  // namespace

void Library::check_version() {
  int version = 0;
  require(ncclGetVersion(&version), "ncclGetVersion");
  if (version >= oldest_version) return;
  throw Unsupported{"the nccl back end needs NCCL " + name_of_version(oldest_version) + " or later, and " +
                    name_of_version(version) + " was loaded; put a newer one first in LD_LIBRARY_PATH"};
}

std::string Library::make_id() {
  ncclUniqueId id{};
  require(ncclGetUniqueId(&id), "ncclGetUniqueId");
  return {std::begin(id.internal), std::end(id.internal)};
}

std::unique_lock<std::mutex> Library::enter() {
  std::unique_lock lock{mutex_};
  if (aborted_) throw TransportError{"the communicators were aborted"};
  return lock;
}

// Until its last call has taken effect, a non-blocking communicator takes no other, and nothing may be put on
// the stream after it. The lock is let go between looks, so that an abort gets in.
void Library::settle(const Comm& comm, const char* call) {
  constexpr int eager_looks = 2000;
  for (int look = 0;; look = std::min(look + 1, eager_looks)) {
    {
      const auto lock = enter();
      const ncclResult_t state = state_of(comm);
      require(state, call);
      if (state == ncclSuccess) return;
    }
    look < eager_looks ? std::this_thread::yield()
                       : std::this_thread::sleep_for(std::chrono::microseconds{200});
  }
}

const Comm& Library::connect(const std::string& id, int index, int size, int gpu) {
  ncclUniqueId unique{};
  if (id.size() != sizeof unique.internal) throw TransportError{"the store holds no NCCL id for this group"};
  id.copy(std::begin(unique.internal), id.size());
  ncclConfig_t config = non_blocking();
  const cuda::OnGpu on{gpu};
  auto lock = enter();
  Comm& comm = comms_.emplace_back(Comm{.gpu = gpu, .index = index, .size = size});
  require(ncclCommInitRankConfig(&comm.handle, size, unique, index, &config), "ncclCommInitRankConfig");
  comm.ready = true;
  lock.unlock();
  settle(comm, "ncclCommInitRankConfig");
  return comm;
}

const Comm* Library::split(const Comm& parent, int color, int index, int size) {
  ncclConfig_t config = non_blocking();
  const cuda::OnGpu on{parent.gpu};
  auto lock = enter();
  Comm& child = comms_.emplace_back(Comm{.gpu = parent.gpu, .index = index, .size = size});
  require(ncclCommSplit(parent.handle, index < 0 ? NCCL_SPLIT_NOCOLOR : color, index, &child.handle, &config),
          "ncclCommSplit");
  lock.unlock();
  settle(parent, "ncclCommSplit");  // It is the parent that is in progress.
  if (index < 0) return nullptr;
  settle(child, "ncclCommSplit");
  lock = enter();
  child.ready = true;
  return &child;
}

void Library::enqueue(const Comm& comm, std::span<const Transfer> transfers, cuda::Stream stream) {
  const cuda::OnGpu on{comm.gpu};
  auto lock = enter();
  require(ncclGroupStart(), "ncclGroupStart");
  try {
    for (const Transfer& transfer : transfers) Calls{comm, transfer, stream.handle}.make();
  } catch (const TransportError&) {
    ncclGroupEnd();  // It repeats the error.
    throw;
  }
  require(ncclGroupEnd(), "ncclGroupEnd");
  lock.unlock();
  settle(comm, "ncclGroupEnd");
}

void Library::check() {
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock || aborted_) return;
  for (const Comm& comm : comms_) {
    if (comm.ready) require(state_of(comm), "NCCL");
  }
}

// In one group, since one communicator's abort can wait for a stream on which another's kernel is stuck.
// Parents come before their children, as the abort of a split in progress demands.
void Library::abort() {
  const std::scoped_lock lock{mutex_};
  if (std::exchange(aborted_, true)) return;
  ncclGroupStart();
  for (const Comm& comm : comms_) {
    if (comm.handle != nullptr) ncclCommAbort(comm.handle);
  }
  ncclGroupEnd();
}

// Members created their communicators in one order, so closing them in it cannot deadlock.
void Library::close() {
  for (; !comms_.empty(); comms_.pop_front()) {
    const Comm& comm = comms_.front();
    if (!comm.ready) continue;
    const cuda::OnGpu on{comm.gpu};
    require(ncclCommFinalize(comm.handle), "ncclCommFinalize");
    settle(comm, "ncclCommFinalize");
    require(ncclCommDestroy(comm.handle), "ncclCommDestroy");
  }
}

}  // namespace hangfuzz::real::nccl
