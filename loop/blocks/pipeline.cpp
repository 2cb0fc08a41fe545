#include "hangfuzz/loop/blocks/pipeline.hpp"

#include <vector>

#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {
namespace {

constexpr int previous_stage = -1;
constexpr int next_stage = 1;

}  // namespace

Pipeline::Pipeline(Model& stage, const PipelineOptions& options, Site site)
    : model_(&stage),
      options_(options),
      group_(detail::own_group(options.group.value_or(stage.rank().world()), "Pipeline", site)) {
  detail::at_least(options.schedule == Schedule::gpipe ? 1 : group_.size(), options.microbatches,
                   "Pipeline: the number of microbatches", site);
  detail::at_least(1, options.features, "Pipeline: the number of features", site);
}

Pipeline::Pipeline(Ddp& stage, const PipelineOptions& options, Site site)
    : Pipeline(stage.module(site), options, site) {
  ddp_ = &stage;
}

Pipeline::Pipeline(Fsdp& stage, const PipelineOptions& options, Site site)
    : Pipeline(stage.module(), options, site) {
  fsdp_ = &stage;
}

void Pipeline::step(const Batch& batch, Site site) {
  const Site here = site.via(origin::pipeline);
  // A batch of transfers involves two stages, but NCCL creates the group's communicator among all of them.
  if (!connected_ && group_.size() > 1) {
    group_.all_reduce(model_->rank().zeros(1, DType::i32, model_->device(), here), Reduction::min, here);
    model_->block_host(here);
  }
  connected_ = true;

  microbatch_ = batch;
  microbatch_.size = (batch.size + options_.microbatches - 1) / options_.microbatches;
  backwards_ = 0;
  in_flight_.clear();
  if (fsdp_ != nullptr) {
    fsdp_->set_gradient_sync(false);
    fsdp_->set_reshard_after_backward(false);
  }
  options_.schedule == Schedule::gpipe ? run_gpipe(here) : run_one_f_one_b(here);
  if (fsdp_ != nullptr) fsdp_->reduce_gradients(here);
}

void Pipeline::run_gpipe(const Site& site) {
  const auto sweep = [&](int from, void (Pipeline::*compute)(const Site&)) {
    std::vector<Work> sends;
    for (int done = 0; done < options_.microbatches; ++done) {
      start(transfer(Op::recv, from, site), {}, site).wait(site);
      (this->*compute)(site);
      sends.push_back(start(transfer(Op::send, -from, site), {}, site));
    }
    for (const Work& send : sends) send.wait(site);
  };
  sweep(previous_stage, &Pipeline::forward);
  sweep(next_stage, &Pipeline::backward);
}

void Pipeline::run_one_f_one_b(const Site& site) {
  const Transfer receive_input = transfer(Op::recv, previous_stage, site);
  const Transfer send_output = transfer(Op::send, next_stage, site);
  const Transfer receive_gradient = transfer(Op::recv, next_stage, site);
  const Transfer send_gradient = transfer(Op::send, previous_stage, site);

  // The warm-up's last output is held back, to go in one batch with the first gradient.
  const int warm_up = group_.size() - group_.rank();
  Work sending;
  for (int done = 0; done < warm_up; ++done) {
    start(receive_input, {}, site).wait(site);
    forward(site);
    sending.wait(site);
    sending = done + 1 < warm_up ? start(send_output, {}, site) : Work{};
  }

  for (int forwards = warm_up;; ++forwards) {
    start(send_output, receive_gradient, site).wait(site);
    backward(site);
    if (forwards == options_.microbatches) break;
    start(send_gradient, receive_input, site).wait(site);
    forward(site);
  }

  sending = start(send_gradient, {}, site);
  while (!in_flight_.empty()) {
    start(receive_gradient, {}, site).wait(site);
    backward(site);
    sending.wait(site);
    sending = start(send_gradient, {}, site);
  }
  sending.wait(site);
}

void Pipeline::forward(const Site& site) {
  const ForwardOptions options{.input_requires_grad = !is_first()};
  if (ddp_ != nullptr) {
    const Ddp::NoSync deferred = ddp_->no_sync();
    in_flight_.push_back(ddp_->forward(microbatch_, options, site));
  } else if (fsdp_ != nullptr) {
    in_flight_.push_back(fsdp_->forward(microbatch_, options, site));
  } else {
    in_flight_.push_back(model_->forward(microbatch_, options, site));
  }
}

void Pipeline::backward(const Site& site) {
  if (++backwards_ == options_.microbatches && ddp_ != nullptr) ddp_->reduce_next_backward();
  in_flight_.front().backward(site);
  in_flight_.pop_front();
}

Pipeline::Transfer Pipeline::transfer(Op op, int distance, const Site& site) const {
  const int stage = group_.rank() + distance;
  if (stage < 0 || stage >= group_.size()) return {};
  return P2POp{op, model_->activation(microbatch_.size * options_.features, site), group_.global_rank(stage),
               0};
}

Work Pipeline::start(const Transfer& first, const Transfer& second, const Site& site) const {
  if (first && second) return group_.async().batch({*first, *second}, site);
  const Transfer& only = first ? first : second;
  if (!only) return {};
  return only->op == Op::send ? group_.async().send(only->buffer, only->peer, 0, site)
                              : group_.async().recv(only->buffer, only->peer, 0, site);
}

}  // namespace hangfuzz
