#include "hangfuzz/loop/group.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/rank_set.hpp"

namespace hangfuzz {
namespace {

using detail::Request;

[[noreturn]] void reject(const Request& request, std::string_view problem) {
  throw RankError{fmt::format("{}: {}", name_of(request.call.op), problem), request.call.site};
}

int group_size(const Request& request) { return request.membership->group().size(); }

bool is_self(const Request& request) {
  return request.membership->group().index_of(request.call.peer) == request.membership->index();
}

// The buffer that gives the call its count, dtype and device.
void describe(Request& request, const Buffer& buffer) {
  if (!buffer.defined()) reject(request, "the buffer was never allocated");
  request.call.count = buffer.count();
  request.call.dtype = buffer.dtype();
  request.call.device = buffer.device().index;
}

void in_place(Request& request, const Buffer& buffer) {
  describe(request, buffer);
  request.input = request.output = &buffer;
}

// Call it after describe(). `counted` is the buffer whose count must be `count`.
void connect(Request& request, const Buffer& output, const Buffer& input, const Buffer& counted,
             std::int64_t count) {
  if (!output.defined() || !input.defined()) reject(request, "a buffer was never allocated");
  if (output.dtype() != input.dtype() || output.device() != input.device()) {
    reject(request, "the input and the output differ in dtype or device");
  }
  if (counted.count() != count) {
    reject(request, fmt::format("the {} has {} elements, but needs {} in a group of {}",
                                &counted == &output ? "output" : "input", counted.count(), count,
                                group_size(request)));
  }
  if (input.shape_only() && !output.shape_only()) {
    reject(request, "the input is shape-only, so the output must be too");
  }
  request.input = &input;
  request.output = &output;
}

void set_peer(Request& request, int peer) {
  const detail::GroupInfo& group = request.membership->group();
  if (group.index_of(peer) == no_rank) {
    reject(request, fmt::format("the {} {} is outside group '{}', which has {}",
                                has_root(request.call.op) ? "root" : "peer", peer, group.spec().name,
                                phrase(RankSet::of(group.spec().members))));
  }
  request.call.peer = peer;
}

void set_reduction(Request& request, Reduction reduction) {
  const DType dtype = request.call.dtype;
  const bool bitwise = reduction >= Reduction::bit_and;
  if (reduction == Reduction::none || (reduction == Reduction::avg && dtype == DType::boolean) ||
      (bitwise && is_floating(dtype))) {
    reject(request, fmt::format("'{}' is not a reduction for {}", name_of(reduction), name_of(dtype)));
  }
  if ((bitwise || dtype == DType::i16) && request.membership->group().spec().backend == Backend::nccl) {
    reject(request, bitwise ? "NCCL has no bitwise reductions" : "NCCL cannot reduce i16");
  }
  request.call.reduction = reduction;
}

void set_transfer(Request& request, const Buffer& buffer, int peer, int tag, bool batched) {
  describe(request, buffer);
  set_peer(request, peer);
  if (is_self(request) && !batched) {
    reject(request, fmt::format("the peer {} is this rank itself", peer));
  }
  if (tag < 0) reject(request, "a tag cannot be negative");
  request.call.tag = tag;
  (request.call.op == Op::send ? request.input : request.output) = &buffer;
}

// Gloo has no connection from a rank to itself. So that a loop runs on either back end, those transfers are
// made as copies, and taken out of the batch.
void copy_own_transfers(std::vector<Request>& calls) {
  for (auto own = std::ranges::find_if(calls, is_self); own != calls.end();
       own = std::ranges::find_if(calls, is_self)) {
    const auto other = std::find_if(own, calls.end(), [&](const Request& call) {
      return is_self(call) && call.call.op != own->call.op && call.call.tag == own->call.tag;
    });
    if (other == calls.end())
      reject(*own, "a transfer with this rank itself needs its other half in the batch");
    const Request& send = own->call.op == Op::send ? *own : *other;
    const Request& recv = own->call.op == Op::send ? *other : *own;
    recv.output->copy_from(*send.input, recv.call.site);
    calls.erase(other);
    calls.erase(own);
  }
}

void check_splits(const Request& request, std::span<const std::int64_t> splits, const Buffer& buffer,
                  std::string_view side) {
  const bool in_range = std::ranges::all_of(splits, [&](auto n) { return n >= 0 && n <= buffer.count(); });
  if (std::ssize(splits) != group_size(request) || !in_range ||
      std::accumulate(splits.begin(), splits.end(), std::int64_t{0}) != buffer.count()) {
    reject(request, fmt::format("the {} splits must be {} sizes that add up to the buffer's {} elements",
                                side, group_size(request), buffer.count()));
  }
}

}  // namespace

void Work::wait(Site site) const {
  if (holds_host_) return synchronize(site);
  if (driver_ != nullptr) driver_->wait(ticket_, site);
}

void Work::synchronize(Site site) const {
  if (driver_ != nullptr) driver_->synchronize(ticket_, site);
}

bool Work::is_completed(Site site) const {
  if (driver_ == nullptr) return true;

  return driver_->reached(ticket_, site);
}

template <class Returned>
Request Operations<Returned>::request(Op op, const Site& site) const {
  const Request made{.membership = membership_, .call = {.op = op, .site = site}};
  if (membership_ == nullptr) reject(made, "this rank is not a member of the group");
  return made;
}

template <class Returned>
Returned Operations<Returned>::submit(const Request& request) const {
  if constexpr (std::is_void_v<Returned>) {
    driver_->submit(request, detail::Mode::blocking);
  } else {
    return Work{*driver_, driver_->submit(request, detail::Mode::async), request.call.op == Op::barrier};
  }
}

template <class Returned>
Returned Operations<Returned>::all_reduce(const Buffer& buffer, Reduction reduction, Site site) const {
  Request call = request(Op::all_reduce, site);
  in_place(call, buffer);
  set_reduction(call, reduction);
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::broadcast(const Buffer& buffer, int root, Site site) const {
  Request call = request(Op::broadcast, site);
  in_place(call, buffer);
  set_peer(call, root);
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::reduce(const Buffer& buffer, int root, Reduction reduction, Site site) const {
  Request call = request(Op::reduce, site);
  in_place(call, buffer);
  set_peer(call, root);
  set_reduction(call, reduction);
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::all_gather(const Buffer& output, const Buffer& input, Site site) const {
  Request call = request(Op::all_gather, site);
  describe(call, input);
  connect(call, output, input, output, input.count() * group_size(call));
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::gather(const Buffer& output, const Buffer& input, int root, Site site) const {
  Request call = request(Op::gather, site);
  describe(call, input);
  set_peer(call, root);
  call.input = &input;
  if (is_self(call)) connect(call, output, input, output, input.count() * group_size(call));
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::scatter(const Buffer& output, const Buffer& input, int root, Site site) const {
  Request call = request(Op::scatter, site);
  describe(call, output);
  set_peer(call, root);
  call.output = &output;
  if (is_self(call)) connect(call, output, input, input, output.count() * group_size(call));
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::reduce_scatter(const Buffer& output, const Buffer& input, Reduction reduction,
                                              Site site) const {
  Request call = request(Op::reduce_scatter, site);
  describe(call, output);
  connect(call, output, input, input, output.count() * group_size(call));
  set_reduction(call, reduction);
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::all_to_all(const Buffer& output, const Buffer& input, Site site) const {
  Request call = request(Op::all_to_all, site);
  describe(call, input);
  if (input.count() % group_size(call) != 0) {
    reject(call, fmt::format("{} elements do not divide among {} ranks", input.count(), group_size(call)));
  }
  connect(call, output, input, output, input.count());
  call.call.count /= group_size(call);
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::all_to_all(const Buffer& output, const Buffer& input, const Splits& splits,
                                          Site site) const {
  Request call = request(Op::all_to_all, site);
  describe(call, input);
  connect(call, output, input, output, output.count());
  check_splits(call, splits.input, input, "input");
  check_splits(call, splits.output, output, "output");
  call.call.count = any_count;
  call.input_splits = splits.input;
  call.output_splits = splits.output;
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::send(const Buffer& buffer, int peer, int tag, Site site) const {
  Request call = request(Op::send, site);
  set_transfer(call, buffer, peer, tag, false);
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::recv(const Buffer& buffer, int peer, int tag, Site site) const {
  Request call = request(Op::recv, site);
  set_transfer(call, buffer, peer, tag, false);
  return submit(call);
}

template <class Returned>
Returned Operations<Returned>::batch(const std::vector<P2POp>& transfers, Site site) const {
  if (transfers.empty()) return Returned();
  std::vector<Request> calls;
  calls.reserve(transfers.size());
  for (const P2POp& transfer : transfers) {
    Request& call = calls.emplace_back(request(transfer.op, site));
    if (!is_point_to_point(transfer.op)) reject(call, "a batch holds only sends and recvs");
    set_transfer(call, transfer.buffer, transfer.peer, transfer.tag, true);
    if (call.call.device != calls.front().call.device) reject(call, "a batch must be on one device");
  }
  if (membership_->group().spec().backend == Backend::gloo) copy_own_transfers(calls);
  if (calls.empty()) return Returned();
  const Work work{*driver_, driver_->submit_batch(calls)};
  if constexpr (std::is_void_v<Returned>) {
    work.wait(site);
  } else {
    return work;
  }
}

template <class Returned>
Returned Operations<Returned>::barrier(Site site) const {
  return submit(request(Op::barrier, site));
}

template class Operations<void>;
template class Operations<Work>;

std::span<const int> Group::members() const {
  if (membership_ == nullptr) return {};
  return membership_->group().spec().members;
}

int Group::global_rank(int index, Site site) const {
  if (index < 0 || index >= size()) {
    throw RankError{fmt::format("there is no member {} in a group of {}", index, members().size()), site};
  }
  return members()[index];
}

Group Group::split(int color, int key, Site site) const {
  const Request call = request(Op::split, site);
  return {*driver_, driver_->split(*call.membership, color, key, site)};
}

}  // namespace hangfuzz
