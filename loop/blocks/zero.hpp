// Public: the calls of PyTorch's ZeroRedundancyOptimizer.
//
// A step makes one broadcast for each parameter, and consolidate_state_dict two for each member.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "hangfuzz/loop/blocks/join.hpp"
#include "hangfuzz/loop/blocks/optimizer.hpp"

namespace hangfuzz {

// Each parameter has one owner, which updates it and then broadcasts it. Use it beside Ddp.
class ZeroOptimizer : public Sgd, public Joinable {
 public:
  explicit ZeroOptimizer(Model& model, std::optional<Group> group = {}, Site site = {});

  // Brings the optimizer's state to the member `to`. All members must call it.
  void consolidate_state_dict(int to = 0, Site site = {}) const;

 protected:
  void apply(const Site& site) override;

 private:
  struct Owned {
    int member;
    std::size_t parameter;
  };

  void shadow(const Site& site) override { update_and_share(site); }
  void update_and_share(const Site& site) const;

  std::vector<Owned> owners_;  // In the order of the broadcasts.
};

}  // namespace hangfuzz
