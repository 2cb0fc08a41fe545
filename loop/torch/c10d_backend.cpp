#include <functional>
#include <optional>

#include "hangfuzz/loop/torch/c10d.hpp"
#include "hangfuzz/loop/torch/user_lines.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::libtorch {
namespace {

using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;
using detail::user_line;

// The calls that one of c10d's stands for.
class PendingCalls final : public c10d::Work {
 public:
  struct Part {
    hangfuzz::Work work;
    std::function<void()> unpack{};  // Copies a flat result to the tensors that were given for it.
  };

  PendingCalls(std::vector<Part> parts, Tensors results)
      : parts_(std::move(parts)), results_(std::move(results)) {}

  bool wait(std::chrono::milliseconds timeout) override {
    const Site site = user_line();
    for (Part& part : parts_) {
      // With a timeout, ProcessGroupNCCL holds the host too.
      if (timeout != kNoTimeout) part.work.synchronize(site);
      part.work.wait(site);
      if (part.unpack) std::exchange(part.unpack, nullptr)();
    }
    return true;
  }
  void synchronize() override { wait(kNoTimeout); }
  bool isCompleted() override {
    const Site site = user_line();
    return std::ranges::all_of(parts_, [&](const Part& part) { return part.work.is_completed(site); }) &&
           wait(kNoTimeout);
  }
  [[nodiscard]] bool isSuccess() const override { return true; }
  Tensors result() override { return results_; }
  // A Future's own wait cannot be seen, so it is made complete.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    wait(kNoTimeout);
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(results_);
    return future;
  }

 private:
  std::vector<Part> parts_;
  Tensors results_;
};

template <class T>
T& only(std::vector<T>& given) {
  if (given.size() != 1) throw Unsupported{"a c10d call on other than one tensor per rank", user_line()};
  return given.front();
}

Reduction reduction_of(const c10d::ReduceOp& op) {
  using enum Reduction;
  constexpr std::array in_c10d_order{sum, avg, product, min, max, bit_and, bit_or, bit_xor};
  if (op.op_ >= in_c10d_order.size()) throw Unsupported{"the reduction PREMUL_SUM", user_line()};
  return in_c10d_order.at(op.op_);
}

std::vector<std::int64_t> counts_of(const Tensors& tensors) {
  std::vector<std::int64_t> counts;
  for (const at::Tensor& tensor : tensors) counts.push_back(tensor.numel());
  return counts;
}

at::Tensor packed(const Tensors& tensors) {
  Tensors flat;
  for (const at::Tensor& tensor : tensors) flat.push_back(tensor.detach().reshape(-1));
  return at::cat(flat);
}

std::function<void()> unpacking(const at::Tensor& flat, const Tensors& tensors) {
  return [=] {
    const Tensors parts = flat.split_with_sizes(counts_of(tensors));
    for (std::size_t at = 0; at < parts.size(); ++at)
      tensors[at].detach().copy_(parts[at].view_as(tensors[at]));
  };
}

class RankBackend final : public c10d::Backend {
 public:
  using Pending = c10::intrusive_ptr<c10d::Work>;
  using Part = PendingCalls::Part;

  RankBackend(const Rank& rank, const Group& group)
      : Backend(group.rank(), group.size()), own_(&rank), group_(group), calls_(group.async()) {}

  [[nodiscard]] const std::string getBackendName() const override { return "hangfuzz"; }

  Pending broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return made({{calls_.broadcast(of(only(tensors)), member(options.rootRank), user_line())}}, tensors,
                options);
  }
  Pending allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return made({{calls_.all_reduce(of(only(tensors)), reduction_of(options.reduceOp), user_line())}},
                tensors, options);
  }
  Pending allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override {
    const at::Tensor flat = packed(tensors);
    const Work work = calls_.all_reduce(of(flat), reduction_of(options.reduceOp), user_line());
    return made({{work, unpacking(flat, tensors)}}, tensors, options);
  }
  Pending reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    const Work work = calls_.reduce(of(only(tensors)), member(options.rootRank),
                                    reduction_of(options.reduceOp), user_line());
    return made({{work}}, tensors, options);
  }

  Pending _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override {
    return made({{calls_.all_gather(of(output), of(input), user_line())}}, {output}, options);
  }
  Pending allgather(TensorLists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override {
    const at::Tensor flat = packed(equal_parts(outputs));
    const Work work = calls_.all_gather(of(flat), of(only(inputs)), user_line());
    return made({{work, unpacking(flat, only(outputs))}}, only(outputs), options);
  }
  Pending gather(TensorLists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override {
    const int root = member(options.rootRank);
    if (root != own_->id())
      return made({{calls_.gather({}, of(only(inputs)), root, user_line())}}, {}, options);
    const at::Tensor flat = packed(equal_parts(outputs));
    const Work work = calls_.gather(of(flat), of(only(inputs)), root, user_line());
    return made({{work, unpacking(flat, only(outputs))}}, only(outputs), options);
  }
  Pending scatter(Tensors& outputs, TensorLists& inputs, const c10d::ScatterOptions& options) override {
    const int root = member(options.rootRank);
    const Buffer input = root == own_->id() ? of(packed(equal_parts(inputs))) : Buffer{};
    return made({{calls_.scatter(of(only(outputs)), input, root, user_line())}}, outputs, options);
  }

  Pending _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override {
    const Work work =
        calls_.reduce_scatter(of(output), of(input), reduction_of(options.reduceOp), user_line());
    return made({{work}}, {output}, options);
  }
  Pending reduce_scatter(Tensors& outputs, TensorLists& inputs,
                         const c10d::ReduceScatterOptions& options) override {
    at::Tensor flat = packed(equal_parts(inputs));
    return _reduce_scatter_base(only(outputs), flat, options);
  }

  Pending alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<std::int64_t>& output_rows,
                        std::vector<std::int64_t>& input_rows,
                        const c10d::AllToAllOptions& options) override {
    if (output_rows.empty() && input_rows.empty())
      return made({{calls_.all_to_all(of(output), of(input), user_line())}}, {output}, options);
    const Splits splits{elements_in(output, output_rows), elements_in(input, input_rows)};
    return made({{calls_.all_to_all(of(output), of(input), splits, user_line())}}, {output}, options);
  }
  Pending alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override {
    const at::Tensor flat = packed(outputs);
    const Splits splits{counts_of(outputs), counts_of(inputs)};
    const Work work = calls_.all_to_all(of(flat), of(packed(inputs)), splits, user_line());
    return made({{work, unpacking(flat, outputs)}}, outputs, options);
  }

  Pending send(Tensors& tensors, int peer, int tag) override {
    return transfer(P2POp::send(of(only(tensors)), member(peer), tag), tensors);
  }
  Pending recv(Tensors& tensors, int peer, int tag) override {
    return transfer(P2POp::recv(of(only(tensors)), member(peer), tag), tensors);
  }
  void startCoalescing() override { batch_.emplace(); }
  Pending endCoalescing() override {
    if (!batch_) throw RankError{"endCoalescing without startCoalescing", user_line()};
    Batch batch = *std::exchange(batch_, std::nullopt);
    batch.others.push_back({calls_.batch(batch.transfers, user_line())});
    return made(std::move(batch.others), {});
  }

  Pending barrier(const c10d::BarrierOptions& options) override {
    return made({{calls_.barrier(user_line())}}, {}, options);
  }
  void monitoredBarrier(const c10d::BarrierOptions& /*options*/, bool /*wait_for_all*/) override {
    group_.barrier(user_line());
  }

  // The base class's error for these would pass for the program's own.
  Pending recvAnysource(Tensors&, int) override { refuse("recvAnysource"); }
  Pending allreduce_sparse(Tensors&, const c10d::AllreduceOptions&) override { refuse("allreduce_sparse"); }
  Pending allgather_coalesced(TensorLists&, Tensors&, const c10d::AllgatherOptions&) override {
    refuse("allgather_coalesced");
  }
  Pending allgather_into_tensor_coalesced(Tensors&, Tensors&, const c10d::AllgatherOptions&) override {
    refuse("allgather_into_tensor_coalesced");
  }
  Pending reduce_scatter_tensor_coalesced(Tensors&, Tensors&, const c10d::ReduceScatterOptions&) override {
    refuse("reduce_scatter_tensor_coalesced");
  }

 private:
  struct Batch {
    std::vector<P2POp> transfers;
    std::vector<Part> others;
  };

  [[noreturn]] static void refuse(const std::string& what) {
    throw Unsupported{"hangfuzz's c10d back end has no " + what, user_line()};
  }

  [[nodiscard]] Buffer of(const at::Tensor& tensor) const { return view(*own_, tensor, user_line()); }
  [[nodiscard]] int member(std::int64_t index) const {
    return group_.global_rank(static_cast<int>(index), user_line());
  }

  static const Tensors& equal_parts(TensorLists& lists) {
    const std::vector<std::int64_t> counts = counts_of(only(lists));
    if (std::ranges::adjacent_find(counts, std::not_equal_to{}) != counts.end())
      refuse("lists of unequal tensors");
    return lists.front();
  }

  // With no rows given, the members get equal shares.
  [[nodiscard]] std::vector<std::int64_t> elements_in(const at::Tensor& tensor,
                                                      std::vector<std::int64_t> rows) const {
    if (rows.empty()) rows.assign(getSize(), tensor.size(0) / getSize());
    for (std::int64_t& count : rows) count *= tensor.numel() / std::max<std::int64_t>(tensor.size(0), 1);
    return rows;
  }

  Pending transfer(const P2POp& one, const Tensors& tensors) {
    if (batch_) {
      batch_->transfers.push_back(one);
      return made({}, tensors);
    }
    return made({{one.op == Op::send ? calls_.send(one.buffer, one.peer, one.tag, user_line())
                                     : calls_.recv(one.buffer, one.peer, one.tag, user_line())}},
                tensors);
  }

  Pending made(std::vector<Part> parts, const Tensors& results) {
    if (batch_) std::ranges::copy(std::exchange(parts, {}), std::back_inserter(batch_->others));
    return c10::make_intrusive<PendingCalls>(std::move(parts), results);
  }
  template <class CallOptions>
  Pending made(std::vector<Part> parts, const Tensors& results, const CallOptions& options) {
    Pending pending = made(std::move(parts), results);
    if constexpr (requires { options.asyncOp; }) {
      if (!options.asyncOp) pending->wait();
    }
    return pending;
  }

  const Rank* own_;
  Group group_;
  Operations<Work> calls_;
  std::optional<Batch> batch_;
};

}  // namespace

c10::intrusive_ptr<c10d::ProcessGroup> process_group(const Rank& rank, const Group& group) {
  std::ignore = device(rank);  // It refuses a loop that is no HANGFUZZ_TORCH_LOOP.
  if (!group.is_member()) return nullptr;
  constexpr auto type = c10d::ProcessGroup::BackendType::CUSTOM;
  const c10::intrusive_ptr<c10d::Backend> backend = c10::make_intrusive<RankBackend>(rank, group);
  auto made = c10::make_intrusive<c10d::ProcessGroup>(store(rank), group.rank(), group.size());
  made->setDefaultBackend(type);
  for (const c10::DeviceType device : {c10::kCPU, c10::kCUDA}) made->setBackend(device, type, backend);
  return made;
}

}  // namespace hangfuzz::libtorch
