// Public: mixtures of experts, whose calls depend on the data.
#pragma once

#include <cstdint>
#include <vector>

#include "hangfuzz/loop/blocks/model.hpp"

namespace hangfuzz {

// How many of the batch's tokens go to each expert: batch.size each, unless the search sends one expert's
// share of this rank's tokens to the next expert.
std::vector<std::int64_t> route_tokens(const Rank& rank, const Batch& batch, int experts, Site site = {});

// Tells each member how many elements it will get from this rank, and learns the same from them. It blocks
// the host.
Splits exchange_splits(const Rank& rank, const Group& group, std::vector<std::int64_t> sent,
                       std::optional<Device> device = {}, Site site = {});

// One expert on each member. Forward and backward each send the tokens to their experts and back. Its
// weights differ by member, so keep them out of a Ddp over the same ranks.
class ExpertParallel : public Layer {
 public:
  ExpertParallel(std::int64_t features, Group group) : features_(features), group_(group) {}
  void build(Model& model, const Site& site) override;
  void forward(Loss& pass, const Site& site) override;

 private:
  std::int64_t features_;
  Group group_;
};

}  // namespace hangfuzz
