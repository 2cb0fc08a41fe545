#include "hangfuzz/loop/blocks/experts.hpp"

#include <numeric>
#include <utility>

#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {
namespace {

constexpr int no_expert = -1;
constexpr Point idle_expert{
    .name = "experts.idle",
    .kind = "routing",
    .story = "none of rank {rank}'s tokens goes to expert {value} in routing {occurrence}"};

Splits reversed(const Splits& splits) { return {.output = splits.input, .input = splits.output}; }

void move_tokens(const Model& model, const Group& group, const Splits& splits, const Site& site) {
  const auto tokens = [&](const std::vector<std::int64_t>& counts) {
    return model.activation(std::reduce(counts.begin(), counts.end()), site);
  };
  group.all_to_all(tokens(splits.output), tokens(splits.input), splits, site.via(origin::expert_dispatch));
}

}  // namespace

std::vector<std::int64_t> route_tokens(const Rank& rank, const Batch& batch, int experts, Site site) {
  std::vector<std::int64_t> tokens(detail::at_least(1, experts, "the number of experts", site), batch.size);
  const int idle = rank.vary(idle_expert, no_expert, no_expert, experts - 1, site);
  if (idle != no_expert) {
    const std::int64_t moved = std::exchange(tokens[idle], 0);
    tokens[(idle + 1) % experts] += moved;
  }
  return tokens;
}

Splits exchange_splits(const Rank& rank, const Group& group, std::vector<std::int64_t> sent,
                       std::optional<Device> device, Site site) {
  const Site here = site.via(origin::expert_dispatch);
  const Buffer outgoing = rank.zeros(std::ssize(sent), DType::i64, device, here);
  const Buffer incoming = rank.zeros(std::ssize(sent), DType::i64, device, here);
  outgoing.write(sent, here);
  group.all_to_all(incoming, outgoing, here);
  return {.output = incoming.read<std::int64_t>(here), .input = std::move(sent)};
}

void ExpertParallel::build(Model& model, const Site& site) {
  detail::own_group(group_, "ExpertParallel", site);
  model.add_parameter("expert", {features_, features_}, site);
}

void ExpertParallel::forward(Loss& pass, const Site& site) {
  const Model& model = pass.model();
  std::vector<std::int64_t> sent = route_tokens(model.rank(), pass.batch(), group_.size(), site);
  for (std::int64_t& count : sent) count *= features_;
  const Splits dispatch = exchange_splits(model.rank(), group_, std::move(sent), model.device(), site);
  move_tokens(model, group_, dispatch, site);
  move_tokens(model, group_, reversed(dispatch), site);

  pass.on_backward([this, &model, dispatch, to_input = pass.requires_grad()](const Site& backward) {
    move_tokens(model, group_, dispatch, backward);
    if (to_input) move_tokens(model, group_, reversed(dispatch), backward);
  });
}

}  // namespace hangfuzz
