#include "hangfuzz/loop/blocks/join.hpp"

#include <algorithm>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz {

std::pair<Buffer, Work> Joinable::vote(bool yes, const Site& site) const {
  const Buffer votes = rank_->zeros(1, DType::f32, device_, site);
  if (yes) votes.assign(1, site);
  return {votes, group_.async().all_reduce(votes, Reduction::sum, site.via(origin::join))};
}

bool Joinable::any_votes(bool yes, const Site& site) const {
  const auto [votes, work] = vote(yes, site);
  work.wait(site.via(origin::join));
  return votes.item(site.via(origin::join)) != 0;
}

void Joinable::notify_join(const Site& site) const {
  if (join_ == nullptr || join_->joinables_.front() != this) return;
  static_cast<void>(vote(true, site));
  if (join_->on_early_end_ == Join::OnEarlyEnd::throw_on_all && any_votes(false, site)) {
    throw RankError{"Join: another rank has run out of data", site, RankError::About::other};
  }
}

Join::Join(std::vector<Joinable*> joinables, OnEarlyEnd on_early_end, Site site)
    : joinables_(std::move(joinables)), on_early_end_(on_early_end) {
  if (joinables_.empty() || std::ranges::count(joinables_, nullptr) != 0) {
    throw RankError{"Join: it needs at least one joinable, and none may be null", site};
  }
  for (const Joinable* joinable : joinables_) {
    if (joinable->group_.id() != joinables_.front()->group_.id()) {
      throw RankError{"Join: its joinables must all use one group", site};
    }
  }
  for (Joinable* joinable : joinables_) joinable->join_ = this;
}

void Join::release() {
  for (Joinable* joinable : joinables_) joinable->join_ = nullptr;
  joinables_.clear();
}

void Join::finish(Site site) {
  if (joinables_.empty()) throw RankError{"Join: it has finished already", site};
  const Joinable& first = *joinables_.front();
  bool last = true;
  while (first.any_votes(false, site)) {
    if (on_early_end_ == OnEarlyEnd::throw_on_all) {
      first.vote(true, site).second.wait(site.via(origin::join));
      throw RankError{"Join: this rank has run out of data", site, RankError::About::other};
    }
    for (Joinable* joinable : joinables_) joinable->shadow(site);
    last = false;
  }
  for (Joinable* joinable : joinables_) joinable->after_join(last, site);
  release();
}

}  // namespace hangfuzz
