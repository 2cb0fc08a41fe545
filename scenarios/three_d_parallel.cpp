// Section: start-up
// Symptom: A job of 512 GPUs freezes after its first step, with ranks waiting in sends, receives and
// all-reduces all over the cluster.
// Cause: Only the last pipeline stage has the loss. It averages it over the pipeline's group instead of the
// data-parallel one, and the other stages never make that call.
// Fix: Average over the data-parallel group, whose members are all in the last stage.
#include "hangfuzz/scenarios/training.hpp"

namespace hangfuzz::scenarios::three_d_parallel {

constexpr std::int64_t hidden = 64;

void train(Rank& rank, std::string_view loss_dimension) {
  const int side = rank.world_size() % 512 == 0 ? 8 : 2;
  const DeviceMesh mesh{rank, {{"pp", side}, {"dp", DeviceMesh::rest}, {"tp", side}}};
  const Group& tp = mesh.group("tp");
  Model stage{rank,
              {ColwiseLinear{hidden, 4 * hidden, tp}, RowwiseLinear{4 * hidden, hidden, tp}},
              {.shape_only = true}};
  Ddp replicas{stage, {.group = mesh.group("dp")}};
  Pipeline pipeline{replicas, {.group = mesh.group("pp"), .microbatches = side, .features = hidden}};
  Sgd optimizer{stage};
  const Dataset dataset{rank, "train", std::int64_t{2} * side * mesh.group("dp").size()};
  const Buffer loss = rank.zeros(1);

  for (const Batch batch : Loader{DistributedSampler{dataset, mesh.group("dp")}, side}) {
    optimizer.zero_grad();
    pipeline.step(batch);
    optimizer.step();
    if (pipeline.is_last()) {
      mesh.group(loss_dimension).all_reduce(loss, Reduction::avg);
      [[maybe_unused]] const double logged = loss.item();
    }
  }
}

HANGFUZZ_LOOP("three-d-parallel", .about = "one stage of a 3-D parallel job reduces over the wrong dimension",
              .ranks = {512}, .runs = 10, .expect = Verdict::hang)
(Rank& rank) { train(rank, "pp"); }

HANGFUZZ_LOOP("three-d-parallel-fixed", .about = "the loss is averaged over the data-parallel group",
              .ranks = {512}, .runs = 10)
(Rank& rank) { train(rank, "dp"); }

}  // namespace hangfuzz::scenarios::three_d_parallel
