// Public: c10d's ProcessGroup and Store on a rank, for code that is written against them. Link
// hangfuzz::torch.
//
// Unlike c10d's own backends, Work::getFuture waits for the call, so a Reducer does not overlap with the
// backward pass. Only the group's timeout applies, and Work::wait(timeout) does not give up. These are
// inconclusive: recvAnysource, sparse tensors, PREMUL_SUM, coalesced all-gathers and reduce-scatters, lists
// of unequal tensors except in alltoall, and the store's compareSet, append, deleteKey and getNumKeys.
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
