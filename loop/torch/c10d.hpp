// Public: c10d's ProcessGroup and Store on a rank, for code that is written against them. Link
// hangfuzz::torch.
#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "hangfuzz/loop/torch/torch.hpp"

namespace hangfuzz::libtorch {

// In place of a ProcessGroup round ProcessGroupNCCL or ProcessGroupGloo. Null outside the group.
c10::intrusive_ptr<c10d::ProcessGroup> process_group(const Rank& rank, const Group& group);
inline c10::intrusive_ptr<c10d::ProcessGroup> process_group(const Rank& rank) {
  return process_group(rank, rank.world());
}

// In place of a TCPStore or a FileStore. It holds the keys of rank.store().
c10::intrusive_ptr<c10d::Store> store(const Rank& rank);

}  // namespace hangfuzz::libtorch
