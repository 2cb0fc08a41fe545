// NCCL on GPUs, with the streams that PyTorch's ProcessGroupNCCL uses.
#include "hangfuzz/real/transport.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <string>

#include "hangfuzz/real/nccl/library.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::real::nccl {
namespace {

using Direction = Transport::Direction;

class NcclOperation final : public Operation {
 public:
  explicit NcclOperation(cuda::Stream stream) : end_(stream) {}

  bool done() override { return end_.reached(); }
  void wait() override { end_.hold_back(cuda::current_stream(end_.stream().gpu)); }
  void synchronize() override { end_.synchronize(); }

 private:
  cuda::Event end_;
};

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Library& library, const Comm& comm)
      : library_(&library), comm_(&comm), stream_(cuda::create_stream(comm.gpu)) {}

  std::vector<std::shared_ptr<Operation>> launch(std::span<const Transfer> transfers,
                                                 detail::Mode mode) override {
    const cuda::Stream current = cuda::current_stream(comm_->gpu);
    const bool own_stream = mode == detail::Mode::async || is_point_to_point(transfers.front().op);
    const cuda::Stream stream = own_stream ? *stream_ : current;
    if (own_stream) cuda::Event{current}.hold_back(stream);

    Transfer changed = transfers.front();
    std::shared_ptr<void> scratch;  // Its release is queued on the stream, behind the kernel.
    if (changed.op == Op::barrier) {
      scratch = cuda::allocate(sizeof(float), stream);
      cuda::zero(scratch.get(), sizeof(float), stream);
      const Elements token{static_cast<std::byte*>(scratch.get()), 1};
      changed = {.op = Op::all_reduce,
                 .dtype = DType::f32,
                 .reduction = Reduction::sum,
                 .input = token,
                 .output = token};
    } else if (changed.op == Op::all_to_all && changed.input.data == changed.output.data &&
               changed.input.count > 0) {
      // Its recvs would overwrite what its sends have yet to read.
      const std::size_t bytes = static_cast<std::size_t>(changed.input.count) * size_of(changed.dtype);
      scratch = cuda::allocate(bytes, stream);
      cuda::copy(scratch.get(), changed.input.data, bytes, Direction::within_device, stream);
      changed.input.data = static_cast<std::byte*>(scratch.get());
    }
    if (scratch) transfers = {&changed, 1};
    library_->enqueue(*comm_, transfers, stream);
    return {transfers.size(), std::make_shared<NcclOperation>(stream)};
  }

  std::unique_ptr<Communicator> split(int color, const std::optional<Meeting>& child) override {
    const Comm* comm = library_->split(*comm_, color, child ? child->index : -1, child ? child->size : 0);
    return comm == nullptr ? nullptr : std::make_unique<NcclCommunicator>(*library_, *comm);
  }

 private:
  Library* library_;
  const Comm* comm_;
  std::shared_ptr<const cuda::Stream> stream_;
};

// NCCL reads its variables once, so this comes before any call that does.
int prepare_gpus(const TransportSetup& setup) {
  Library::check_version();
  const int gpus = cuda::count_gpus();
  const detail::Placement& place = setup.placement;
  if (setup.address.empty()) setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  if (gpus >= place.local_size) return gpus;
  if (setup.share_gpus) {
    // NCCL refuses two ranks on one GPU of one machine, so each rank claims a machine of its own.
    setenv("NCCL_HOSTID", ("hangfuzz-rank-" + std::to_string(place.rank)).c_str(), 1);
  } else if (setup.own_launcher) {  // Another launcher may well show each rank only its own GPU.
    throw Unsupported{std::to_string(place.local_size) + " ranks need as many GPUs, and this machine has " +
                      std::to_string(gpus) + "; --share-gpus puts several ranks on each"};
  }
  return gpus;
}

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(const TransportSetup& setup)
      : store_(setup.store), gpus_(prepare_gpus(setup)), home_(gpu_of(setup.placement.local_rank)) {
    cuda::select_gpu(home_);
    staging_for(cuda::current_stream(home_));  // Now, since pinning memory may wait for kernels.
  }

  std::unique_ptr<Communicator> connect(const Meeting& meeting) override {
    const std::string key = "nccl/" + meeting.name;
    // The first member uses the id that it made, even if a group of the same name overwrites it.
    const std::string id = meeting.index == 0 ? Library::make_id() : store_->await(key);
    if (meeting.index == 0 && meeting.size > 1) store_->set(key, id);
    return std::make_unique<NcclCommunicator>(
        library_, library_.connect(id, meeting.index, meeting.size, gpu_of(meeting.device)));
  }

  std::shared_ptr<void> allocate(std::size_t bytes, int device) override {
    const cuda::Stream stream = stream_of(device);
    if (pooled_.insert(stream.gpu).second) cuda::keep_freed_memory(stream.gpu);
    auto memory = cuda::allocate(bytes, stream);
    cuda::zero(memory.get(), bytes, stream);
    return memory;
  }

  std::optional<std::uintptr_t> current_stream(int device) override {
    // Every GPU's default stream has the same handle, which no other stream's address is near.
    return reinterpret_cast<std::uintptr_t>(stream_of(device).handle) +
           static_cast<std::uintptr_t>(gpu_of(device));
  }

  void copy(void* to, const void* from, std::size_t bytes, int device, Direction direction) override {
    const cuda::Stream stream = stream_of(device);
    const bool with_host = direction != Direction::within_device;
    // A copy with pageable memory waits inside the driver, so the long wait is made before it.
    if (with_host) cuda::synchronize(stream);
    cuda::copy(to, from, bytes, direction, stream);
    if (with_host) cuda::synchronize(stream);
  }

  // The module has no kernels, so the arithmetic is done on the host, but in the stream's order.
  void blend(const detail::Blend& weights, DType dtype, Elements own, const std::byte* other,
             int device) override {
    const cuda::Stream stream = stream_of(device);
    const std::size_t total = static_cast<std::size_t>(own.count) * size_of(dtype);
    if (weights.keep == 0 && weights.factor == 0 && weights.offset == 0)
      return cuda::zero(own.data, total, stream);
    std::byte* left = staging_for(stream);
    std::byte* right = left + staged_bytes;
    for (std::size_t first = 0; first < total; first += staged_bytes) {
      const std::size_t bytes = std::min(staged_bytes, total - first);
      if (weights.keep != 0) cuda::copy(left, own.data + first, bytes, Direction::to_host, stream);
      if (weights.factor != 0) cuda::copy(right, other + first, bytes, Direction::to_host, stream);
      cuda::run_on_host([=] { detail::blend(weights, dtype, left, right, bytes / size_of(dtype)); }, stream);
      cuda::copy(own.data + first, left, bytes, Direction::to_device, stream);
    }
  }

  void synchronize(int device) override { cuda::synchronize_gpu(gpu_of(device)); }

  void select_stream(int device, std::int64_t stream) override {
    const int gpu = gpu_of(device);
    std::shared_ptr<const cuda::Stream>& own = own_streams_[{gpu, stream}];
    if (stream != 0 && !own) own = cuda::create_stream(gpu);
    cuda::select_stream(gpu, own.get());
  }
  std::shared_ptr<Operation> record_event(int device) override {
    return std::make_shared<NcclOperation>(stream_of(device));
  }
  void* native_stream(int device) override { return stream_of(device).handle; }

  void check() override {
    cuda::select_gpu(home_);  // Or this thread would make a context on GPU 0.
    library_.check();
  }
  void abort() override { library_.abort(); }
  void close() override { library_.close(); }

 private:
  static constexpr std::size_t staged_bytes = std::size_t{1} << 20U;

  [[nodiscard]] int gpu_of(int device) const { return device % gpus_; }
  [[nodiscard]] cuda::Stream stream_of(int device) const { return cuda::current_stream(gpu_of(device)); }

  std::byte* staging_for(cuda::Stream stream) {
    std::shared_ptr<void>& memory = staging_[stream];
    if (!memory) memory = cuda::allocate_pinned(2 * staged_bytes);
    return static_cast<std::byte*>(memory.get());
  }

  KeyValues* store_;
  int gpus_;
  int home_;
  Library library_;
  std::set<int> pooled_;
  std::map<std::pair<int, std::int64_t>, std::shared_ptr<const cuda::Stream>> own_streams_;
  std::map<cuda::Stream, std::shared_ptr<void>> staging_;
};

}  // namespace
}  // namespace hangfuzz::real::nccl

hangfuzz::real::Transport* hangfuzz_open_transport_v2(const hangfuzz::real::TransportSetup& setup) {
  return new hangfuzz::real::nccl::NcclTransport{setup};  // NOLINT(cppcoreguidelines-owning-memory)
}
