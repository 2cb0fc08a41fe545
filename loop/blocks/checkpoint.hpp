// Public: the calls of torch.distributed.checkpoint. Every member must take part in a save or a load.
//
// They are object gathers, a scatter and a broadcast.
#pragma once

#include <optional>
#include <string_view>

#include "hangfuzz/loop/rank.hpp"

namespace hangfuzz {

class Checkpointer {
 public:
  explicit Checkpointer(Rank& rank, std::optional<Group> group = {}, Site site = {});

  // The first member collects the plans and the results, and writes `path` to the store.
  void save(std::string_view path, Site site = {}) const;
  // Throws on every member if any of them does not find it.
  void load(std::string_view path, Site site = {}) const;

 private:
  // Each member's plan goes to the first, and comes back.
  void agree_on_plans(std::string_view plan, const Site& site) const;

  Rank* rank_;
  Group group_;
};

}  // namespace hangfuzz
