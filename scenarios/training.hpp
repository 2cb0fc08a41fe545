// The parts of a training loop that are the same in many scenarios, and the cause in none.
#pragma once

#include <hangfuzz/hangfuzz.hpp>

namespace hangfuzz::scenarios {

inline Model plain_network(Rank& rank, ModelOptions options = {}, Site site = {}) {
  return {rank, {Linear{3, 4}, Linear{4, 2}}, options, site};
}

inline Model batch_norm_network(Rank& rank, Site site = {}) {
  return {rank, {Linear{3, 4}, BatchNorm{4}, Linear{4, 2}}, {}, site};
}

// Gives every rank `batches` batches, whatever the number of ranks.
inline Loader even_loader(Rank& rank, std::int64_t batches, std::string_view name = "train", Site site = {}) {
  constexpr std::int64_t batch_size = 4;
  const Dataset dataset{rank, name, batches * batch_size * rank.world_size(), site};
  return {DistributedSampler{dataset, rank.world()}, batch_size};
}

inline void train_step(Ddp& model, Sgd& optimizer, const Batch& batch, Site site = {}) {
  optimizer.zero_grad(site);
  model.forward(batch, {}, site).backward(site);
  optimizer.step(site);
}

inline void train_epoch(Ddp& model, Sgd& optimizer, const Loader& loader, Site site = {}) {
  model.module().train();
  for (const Batch batch : loader) train_step(model, optimizer, batch, site);
}

// Whether any rank says yes. It blocks the host.
inline bool any_rank(Rank& rank, bool yes, Site site = {}) {
  const Buffer vote = rank.buffer({yes ? 1.0 : 0.0}, DType::i32, {}, site);
  rank.world().all_reduce(vote, Reduction::max, site);
  return vote.item(site) != 0;
}

inline double mean_over_ranks(Rank& rank, double own, Site site = {}) {
  const Buffer value = rank.buffer({own}, DType::f64, {}, site);
  rank.world().all_reduce(value, Reduction::avg, site);
  return value.item(site);
}

}  // namespace hangfuzz::scenarios
