// Section: end of an epoch
// Symptom: A tensor-parallel job freezes in a forward near the end of an epoch.
// Cause: Every rank reads its own stream, though the members of a tensor-parallel group must run the same
// batches. When one stream ends early, its partner waits in the layer's all-reduce.
// Fix: Give each tensor-parallel group one stream.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::tensor_parallel_own_data {

DeviceMesh make_mesh(Rank& rank) { return {rank, {{"dp", DeviceMesh::rest}, {"tp", 2}}}; }

void train(Rank& rank, const DeviceMesh& mesh, const Stream& stream) {
  Model network{rank, {ColwiseLinear{4, 8, mesh.group("tp")}, RowwiseLinear{8, 4, mesh.group("tp")}}};
  Ddp model{network, {.group = mesh.group("dp")}};
  Sgd optimizer{network};

  Join join{{&model}};
  for (const Batch batch : stream.open()) train_step(model, optimizer, batch);
  join.finish();
  rank.world().barrier();
}

HANGFUZZ_LOOP("tensor-parallel-own-data",
              .about = "members of a tensor-parallel group read different streams", .ranks = {4, 8},
              .expect = Verdict::hang)
(Rank& rank) { train(rank, make_mesh(rank), Stream{rank, "train", 3}); }

HANGFUZZ_LOOP("tensor-parallel-own-data-fixed", .about = "each group reads one stream", .ranks = {4, 8})
(Rank& rank) {
  const DeviceMesh mesh = make_mesh(rank);
  train(rank, mesh, Stream{rank, "train", 3, mesh.group("tp")});
}

}  // namespace hangfuzz::scenarios::tensor_parallel_own_data
