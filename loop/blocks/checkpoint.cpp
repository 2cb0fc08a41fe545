#include "hangfuzz/loop/blocks/checkpoint.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "hangfuzz/loop/blocks/objects.hpp"
#include "hangfuzz/loop/blocks/support.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {

Checkpointer::Checkpointer(Rank& rank, std::optional<Group> group, Site site)
    : rank_(&rank), group_(detail::own_group(group.value_or(rank.world()), "Checkpointer", site)) {}

void Checkpointer::agree_on_plans(std::string_view plan, const Site& site) const {
  const int coordinator = group_.global_rank(0);
  scatter_object(*rank_, group_, gather_object(*rank_, group_, plan, coordinator, site), coordinator, site);
}

void Checkpointer::save(std::string_view path, Site site) const {
  const Site here = site.via(origin::checkpoint);
  const int coordinator = group_.global_rank(0);
  agree_on_plans("write", here);
  gather_object(*rank_, group_, "written", coordinator, here);
  if (rank_->id() == coordinator) rank_->store().set(path, "metadata", here);
  broadcast_object(*rank_, group_, "metadata", coordinator, here);
}

void Checkpointer::load(std::string_view path, Site site) const {
  const Site here = site.via(origin::checkpoint);
  const bool found = rank_->store().contains(path, here);
  agree_on_plans("read", here);
  if (std::ranges::count(all_gather_object(*rank_, group_, found ? "read" : "lost", here), "lost") != 0) {
    throw RankError{fmt::format("Checkpointer: there is no checkpoint '{}'", path), site,
                    RankError::About::other};
  }
}

}  // namespace hangfuzz
