// Gloo, through LibTorch's process group.
#include "hangfuzz/real/transport.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <tuple>

#include "hangfuzz/real/gloo/lane.hpp"

namespace hangfuzz::real::gloo {
namespace {

using Tensors = std::vector<at::Tensor>;
using ProcessGroup = c10d::ProcessGroupGloo;
using Network = std::shared_ptr<::gloo::transport::Device>;

// The watchdog keeps the time. Gloo counts milliseconds in 32 bits in places, so this is about its most.
constexpr std::chrono::milliseconds no_timeout = std::chrono::hours{24 * 20};

template <class Action>
auto translating_errors(Action action) {
  try {
    return action();
  } catch (const c10::Error& error) {
    throw TransportError{std::string{"Gloo: "} + error.what_without_backtrace()};
  } catch (const std::exception& error) {
    throw TransportError{std::string{"Gloo: "} + error.what()};
  }
}

// The job's store, in the form through which Gloo's ranks exchange their addresses.
class Rendezvous final : public c10d::Store {
 public:
  Rendezvous(KeyValues& store, std::string prefix) : store_(&store), prefix_(std::move(prefix)) {}

  c10::intrusive_ptr<Store> clone() override { return c10::make_intrusive<Rendezvous>(*store_, prefix_); }
  void set(const std::string& key, const std::vector<std::uint8_t>& value) override {
    store_->set(prefix_ + key, {value.begin(), value.end()});
  }
  std::vector<std::uint8_t> get(const std::string& key) override {
    const std::string value = store_->await(prefix_ + key);
    return {value.begin(), value.end()};
  }
  std::int64_t add(const std::string& key, std::int64_t value) override {
    return store_->add(prefix_ + key, value);
  }
  bool check(const std::vector<std::string>& keys) override {
    return std::ranges::all_of(
        keys, [&](const std::string& key) { return store_->find(prefix_ + key).has_value(); });
  }
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) store_->await(prefix_ + key);
  }
  void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& /*timeout*/) override {
    wait(keys);
  }
  bool deleteKey(const std::string& /*key*/) override {
    throw TransportError{"the store cannot delete keys"};
  }
  std::int64_t getNumKeys() override { throw TransportError{"the store cannot count its keys"}; }

 private:
  KeyValues* store_;
  std::string prefix_;
};

at::ScalarType scalar_type(DType dtype) {
  constexpr std::array types{at::kHalf, at::kBFloat16, at::kFloat, at::kDouble, at::kChar,
                             at::kByte, at::kShort,    at::kInt,   at::kLong,   at::kByte};
  return types.at(static_cast<std::size_t>(dtype));
}

at::Tensor tensor_of(Elements elements, DType dtype) {
  return at::from_blob(elements.data, {elements.count}, scalar_type(dtype));
}

// Calls that only move data do so as bytes, and so take every dtype.
at::Tensor bytes_of(Elements elements, DType dtype) {
  return tensor_of({elements.data, elements.count * static_cast<std::int64_t>(size_of(dtype))}, DType::u8);
}

c10d::ReduceOp reduce_op(Reduction reduction, DType dtype) {
  using c10d::ReduceOp;
  const bool logical = dtype == DType::boolean;
  switch (reduction) {
    case Reduction::product:
      return logical ? ReduceOp::MIN : ReduceOp::PRODUCT;
    case Reduction::min:
      return ReduceOp::MIN;
    case Reduction::max:
      return ReduceOp::MAX;
    case Reduction::bit_and:
      return ReduceOp::BAND;
    case Reduction::bit_or:
      return ReduceOp::BOR;
    case Reduction::bit_xor:
      return ReduceOp::BXOR;
    default:
      return logical ? ReduceOp::MAX : ReduceOp::SUM;
  }
}

// A transfer that owns its splits, and blocks in run().
class Collective {
 public:
  Collective(c10::intrusive_ptr<ProcessGroup> group, const Transfer& transfer)
      : group_(std::move(group)),
        transfer_(transfer),
        input_splits_(in_bytes(transfer.input_splits)),
        output_splits_(in_bytes(transfer.output_splits)) {}

  void run() {
    switch (transfer_.op) {
      case Op::all_reduce:
      case Op::reduce:
      case Op::reduce_scatter:
        return reduce();
      case Op::barrier:
        return static_cast<void>(group_->barrier()->wait());
      default:
        move()->wait();
    }
  }

 private:
  [[nodiscard]] std::vector<std::int64_t> in_bytes(std::span<const std::int64_t> counts) const {
    std::vector<std::int64_t> sizes(counts.begin(), counts.end());
    for (std::int64_t& size : sizes) size *= static_cast<std::int64_t>(size_of(transfer_.dtype));
    return sizes;
  }

  // One part per member. Away from the root there are none.
  [[nodiscard]] std::vector<Tensors> parts_of(Elements elements) const {
    if (has_root(transfer_.op) && transfer_.peer != group_->getRank()) return {};
    return {bytes_of(elements, transfer_.dtype).tensor_split(group_->getSize())};
  }

  c10::intrusive_ptr<c10d::Work> move() {
    const auto whole = [&](Elements elements) { return Tensors{bytes_of(elements, transfer_.dtype)}; };
    const auto rooted = [&](auto options) {
      options.rootRank = transfer_.peer;
      return options;
    };
    if (transfer_.op == Op::broadcast) {
      Tensors data = whole(transfer_.output);
      return group_->broadcast(data, rooted(c10d::BroadcastOptions{}));
    }
    if (transfer_.op == Op::scatter) {
      Tensors output = whole(transfer_.output);
      auto parts = parts_of(transfer_.input);
      return group_->scatter(output, parts, rooted(c10d::ScatterOptions{}));
    }
    Tensors input = whole(transfer_.input);
    if (transfer_.op == Op::all_to_all) {
      Tensors output = whole(transfer_.output);
      if (output[0].data_ptr() == input[0].data_ptr()) input[0] = input[0].clone();
      return group_->alltoall_base(output[0], input[0], output_splits_, input_splits_);
    }
    auto parts = parts_of(transfer_.output);
    if (transfer_.op == Op::gather) return group_->gather(parts, input, rooted(c10d::GatherOptions{}));
    return group_->allgather(parts, input);
  }

  // Gloo reduces in place, and spoils the buffer away from the root. It has no i16, and no reduce_scatter
  // but an all_reduce, which is what PyTorch makes of it too.
  void reduce() {
    const DType dtype = transfer_.dtype;
    const bool gets_result = transfer_.op != Op::reduce || transfer_.peer == group_->getRank();
    const bool in_place = gets_result && transfer_.op != Op::reduce_scatter && dtype != DType::i16 &&
                          transfer_.input.data == transfer_.output.data;
    Tensors total{tensor_of(transfer_.input, dtype)};
    if (!in_place) total[0] = dtype == DType::i16 ? total[0].to(at::kInt) : total[0].clone();

    const auto reducing = [&](auto options) {
      options.reduceOp = reduce_op(transfer_.reduction, dtype);
      return options;
    };
    if (transfer_.op == Op::reduce) {
      auto options = reducing(c10d::ReduceOptions{});
      options.rootRank = transfer_.peer;
      group_->reduce(total, options)->wait();
    } else {
      group_->allreduce(total, reducing(c10d::AllreduceOptions{}))->wait();
    }
    if (!gets_result) return;

    const auto [data, count] = transfer_.output;
    const std::int64_t first = transfer_.op == Op::reduce_scatter ? group_->getRank() * count : 0;
    if (!in_place) tensor_of(transfer_.output, dtype).copy_(total[0].narrow(0, first, count));
    if (transfer_.reduction == Reduction::avg) {
      detail::divide(dtype, data, static_cast<std::size_t>(count), group_->getSize());
    }
  }

  c10::intrusive_ptr<ProcessGroup> group_;
  Transfer transfer_;
  std::vector<std::int64_t> input_splits_;
  std::vector<std::int64_t> output_splits_;
};

class GlooCommunicator final : public Communicator {
 public:
  GlooCommunicator(Transport& transport, c10::intrusive_ptr<ProcessGroup> group)
      : transport_(&transport), group_(std::move(group)) {}

  std::vector<std::shared_ptr<Operation>> launch(std::span<const Transfer> transfers,
                                                 detail::Mode mode) override {
    std::erase_if(lanes_, [](const auto& entry) { return entry.second->idle(); });
    std::vector<std::shared_ptr<Operation>> operations;
    for (const Transfer& transfer : transfers) {
      const bool is_transfer = is_point_to_point(transfer.op);
      Lane::Job job =
          is_transfer ? post(transfer) : Lane::Job{[call = Collective{group_, transfer}]() mutable {
            translating_errors([&] { call.run(); });
          }};
      operations.push_back(std::make_shared<LaneOperation>(job.get_future()));
      const LaneKey key = is_transfer ? LaneKey{transfer.op, transfer.peer, transfer.tag} : LaneKey{};
      if (mode == detail::Mode::blocking && !lanes_.contains(key)) {
        job();
      } else {
        lanes_.try_emplace(key, std::make_shared<Lane>()).first->second->push(std::move(job));
      }
    }
    return operations;
  }

  std::unique_ptr<Communicator> split(int /*color*/, const std::optional<Meeting>& child) override {
    return child ? transport_->connect(*child) : nullptr;
  }

 private:
  // Collectives share one lane, so each sees the results of those before it, as under NCCL.
  using LaneKey = std::tuple<Op, int, int>;

  // Gloo learns that a send or a recv is done only by waiting for it.
  Lane::Job post(const Transfer& transfer) {
    const bool sends = transfer.op == Op::send;
    Tensors data{bytes_of(sends ? transfer.input : transfer.output, transfer.dtype)};
    auto work = translating_errors([&] {
      return sends ? group_->send(data, transfer.peer, transfer.tag)
                   : group_->recv(data, transfer.peer, transfer.tag);
    });
    return Lane::Job{[work, group = group_] { translating_errors([&] { work->wait(); }); }};
  }

  Transport* transport_;
  c10::intrusive_ptr<ProcessGroup> group_;
  std::map<LaneKey, std::shared_ptr<Lane>> lanes_;
};

Network open_network(const std::string& address) {
  const char* chosen = std::getenv("GLOO_SOCKET_IFNAME");
  if (chosen != nullptr && *chosen != '\0') {
    return ProcessGroup::createDeviceForInterface({chosen, std::strcspn(chosen, ",")});
  }
  return ProcessGroup::createDeviceForHostname(address.empty() ? "127.0.0.1" : address);
}

class GlooTransport final : public Transport {
 public:
  explicit GlooTransport(const TransportSetup& setup)
      : store_(setup.store), network_(translating_errors([&] { return open_network(setup.address); })) {}

  std::unique_ptr<Communicator> connect(const Meeting& meeting) override {
    return translating_errors([&] {
      auto options = ProcessGroup::Options::create(no_timeout);
      // Its two workers stay, though one would do: with one, a call took twice as long on two cores.
      options->devices = {network_};
      const auto store = c10::make_intrusive<Rendezvous>(*store_, "gloo/" + meeting.name + "/");
      return std::make_unique<GlooCommunicator>(
          *this, c10::make_intrusive<ProcessGroup>(store, meeting.index, meeting.size, std::move(options)));
    });
  }

 private:
  KeyValues* store_;
  Network network_;
};

}  // namespace
}  // namespace hangfuzz::real::gloo

hangfuzz::real::Transport* hangfuzz_open_transport_v2(const hangfuzz::real::TransportSetup& setup) {
  return new hangfuzz::real::gloo::GlooTransport{setup};  // NOLINT(cppcoreguidelines-owning-memory)
}
