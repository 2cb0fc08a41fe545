#include "hangfuzz/loop/blocks/tensor_parallel.hpp"

#include <fmt/core.h>

#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {
namespace {

std::int64_t share_of(std::int64_t features, const Group& group, const Site& site) {
  if (features % detail::own_group(group, "a tensor-parallel layer", site).size() != 0) {
    throw RankError{fmt::format("a tensor-parallel layer cannot split {} features among {} ranks", features,
                                group.size()),
                    site};
  }
  return features / group.size();
}

void combine(const Model& model, const Group& group, std::int64_t count, const Site& site) {
  if (group.size() == 1) return;
  group.all_reduce(model.activation(count, site), Reduction::sum, site.via(origin::tensor_parallel));
}

// The first member deals out the layer's initial weights, and either deals out or copies its bias.
void distribute(const Model& model, const Group& group, bool shards_bias, const Site& site) {
  if (group.size() == 1) return;
  const Site here = site.via(origin::tensor_parallel);
  const auto deal = [&](std::int64_t count) {
    const Buffer whole = group.rank() == 0 ? model.activation(count * group.size(), here) : Buffer{};
    group.scatter(model.activation(count, here), whole, group.global_rank(0), here);
  };
  const auto last = model.parameters().rbegin();
  const std::int64_t bias = last[0].value.count();
  deal(last[1].value.count());
  shards_bias ? deal(bias) : group.broadcast(model.activation(bias, here), group.global_rank(0), here);
}

}  // namespace

void ColwiseLinear::build(Model& model, const Site& site) {
  model.add_parameter("weight", {share_of(outputs_, group_, site), inputs_}, site);
  model.add_parameter("bias", {share_of(outputs_, group_, site)}, site);
  distribute(model, group_, true, site);
}

void ColwiseLinear::forward(Loss& pass, const Site& /*site*/) {
  if (!pass.requires_grad()) return;
  pass.on_backward([this, &model = pass.model(), count = pass.batch().size * inputs_](const Site& backward) {
    combine(model, group_, count, backward);
  });
}

void RowwiseLinear::build(Model& model, const Site& site) {
  model.add_parameter("weight", {outputs_, share_of(inputs_, group_, site)}, site);
  model.add_parameter("bias", {outputs_}, site);
  distribute(model, group_, false, site);
}

void RowwiseLinear::forward(Loss& pass, const Site& site) {
  combine(pass.model(), group_, pass.batch().size * outputs_, site);
}

}  // namespace hangfuzz
