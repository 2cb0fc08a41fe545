// The two kinds of rank process: one that just runs, and one that starts at a snapshot and leaves others.
#pragma once

#include <memory>

#include "hangfuzz/script/snapshots.hpp"

namespace hangfuzz::script {

// What a rank's process is made from. `sandbox` and `snapshots` may be null.
struct Origin {
  Channel* parent;
  ProcessSpec spec;
  const Settings* settings;
  sandbox::Supervisor* sandbox;
  Snapshots* snapshots;
};

// It uses snapshots if `origin.spec.may_snapshot`.
std::unique_ptr<RankProcess> fork_rank(Origin origin, detail::Simulation& simulation);

}  // namespace hangfuzz::script
