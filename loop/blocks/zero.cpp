#include "hangfuzz/loop/blocks/zero.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {

ZeroOptimizer::ZeroOptimizer(Model& model, std::optional<Group> group, Site site)
    : Sgd(model),
      Joinable(model.rank(), detail::own_group(group.value_or(model.rank().world()), "ZeroOptimizer", site),
               model.device()) {
  const std::vector<Parameter>& parameters = model.parameters();
  const auto count_of = [&](std::size_t index) { return parameters[index].value.count(); };
  std::vector<std::size_t> largest_first(parameters.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{}, count_of);

  // Each goes to the member that has least so far.
  std::vector<std::int64_t> load(std::min<std::size_t>(parameters.size(), group_.size()));
  for (const std::size_t index : largest_first) {
    const auto least = std::ranges::min_element(load);
    *least += count_of(index);
    owners_.push_back({static_cast<int>(least - load.begin()), index});
  }
  std::ranges::stable_sort(owners_, {}, &Owned::member);
}

void ZeroOptimizer::apply(const Site& site) {
  notify_join(site);
  update_and_share(site);
}

void ZeroOptimizer::update_and_share(const Site& site) const {
  const Site here = site.via(origin::zero_step);
  std::vector<Work> broadcasts;
  for (const auto [member, index] : owners_) {
    const Parameter& parameter = model().parameters()[index];
    if (member == group_.rank()) update(parameter, here);
    broadcasts.push_back(group_.async().broadcast(parameter.value, group_.global_rank(member), here));
  }
  for (const Work& work : broadcasts) work.wait(here);
}

void ZeroOptimizer::consolidate_state_dict(int to, Site site) const {
  const Site here = site.via(origin::object_collective);
  const int target = group_.global_rank(to, site);
  double own_bytes = 1;  // A member that owns nothing still sends an empty dictionary.
  for (const auto [member, index] : owners_) {
    if (member == group_.rank()) own_bytes += static_cast<double>(model().parameters()[index].value.bytes());
  }
  for (const int source : group_.members()) {
    if (source == target) continue;
    const Buffer size = rank_->buffer({own_bytes}, DType::i64, device_, here);
    group_.broadcast(size, source, here);
    const auto bytes = static_cast<std::int64_t>(source == rank_->id() ? own_bytes : size.item(here));
    group_.broadcast(rank_->shape_only(bytes, DType::u8, device_, here), source, here);
    if (source != rank_->id()) model().block_host(here);
  }
}

}  // namespace hangfuzz
