// Each block makes the calls of its PyTorch namesake. namesakes.py has the same loops in the same order, and
// runs through the Python front end.
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "hangfuzz/fuzz/campaign.hpp"
#include "hangfuzz/script/script.hpp"
#include "loop/blocks/helpers.hpp"

namespace hangfuzz::testing {
namespace {

constexpr int namesake_ranks = 4;
constexpr Batch eight{.size = 8};

Model batch_norm_model(Rank& rank) { return {rank, {Linear{3, 4}, BatchNorm{4}, Linear{4, 2}}}; }
Model deep_model(Rank& rank) { return {rank, {Linear{3, 5}, Linear{5, 5}, Linear{5, 5}, Linear{5, 2}}}; }

void ddp(Rank& rank) {
  Model network = batch_norm_model(rank);
  Ddp model{network};
  for (int step = 0; step < 2; ++step) model.forward(eight).backward();
  network.eval();
  for (int step = 0; step < 2; ++step) model.forward(eight, no_grad);
  network.train();
  for (int step = 0; step < 2; ++step) model.forward(eight).backward();
}

void ddp_buckets(Rank& rank) {
  Model network{rank, {Linear{3, 600}, Linear{600, 600}, Linear{600, 2}}};
  Ddp model{network};
  for (int step = 0; step < 2; ++step) model.forward(eight).backward();
}

void ddp_unused(Rank& rank) {
  Model network = deep_model(rank);
  Ddp model{network, {.find_unused_parameters = true, .bucket_cap_mb = 1e-4}};
  for (std::size_t step = 0; step < 2; ++step)
    model.forward(eight, {.skip = {1 + ((rank.id() + step) % 2)}}).backward();
}

void accumulation(Rank& rank) {
  Model network = batch_norm_model(rank);
  Ddp model{network};
  const Accumulation every{3};
  for (const Batch batch : Loader{{.count = 5}, 1}) {
    const Ddp::NoSync accumulating = model.no_sync(!every.steps_after(batch));
    model.forward(eight).backward();
  }
}

void sync_batch_norm(Rank& rank) {
  Model network{rank, {SyncBatchNorm{3}, Linear{3, 4}, SyncBatchNorm{4}}};
  network.forward(eight).backward();
  network.forward(eight, no_grad);
  network.eval();
  network.forward(eight).backward();
}

void grad_scaler(Rank& rank) {
  Model network = small_model(rank);
  Sgd optimizer{network};
  for (const GradScalerOptions& options : {GradScalerOptions{}, {.sharded_over = rank.world()}}) {
    GradScaler scaler{rank, options};
    scaler.scale(network.forward(eight)).backward();
    scaler.step(optimizer);
    scaler.update();
    rank.world().barrier();
  }
}

void metric(Rank& rank) {
  Metric mean{rank};
  mean.update(1);
  mean.compute();
  mean.compute();
}

void join_and_zero(Rank& rank) {
  Model network = batch_norm_model(rank);
  Ddp model{network};
  ZeroOptimizer optimizer{network};
  Join join{{&model, &optimizer}};
  for (int step = 0; step < 1 + (rank.id() % 3); ++step) {
    model.forward(eight).backward();
    optimizer.step();
  }
  join.finish();
  optimizer.consolidate_state_dict();
}

void fsdp(Rank& rank) {
  Model network = deep_model(rank);
  Fsdp model{network, {.root_layers = {3}}};
  model.forward(eight).backward();
  model.forward(eight, no_grad);
  model.set_gradient_sync(false);
  model.forward(eight).backward();
  model.set_gradient_sync(true);
  model.forward(eight, {.skip = {1}}).backward();
  model.clip_grad_norm();
  model.full_state_dict();
}

void fsdp_prefetch(Rank& rank) {
  Model network = deep_model(rank);
  Fsdp model{network, {.root_layers = {0}, .reshard_after_forward = false, .prefetch_forward = true}};
  model.forward(eight, {.skip = {2}}).backward();
  model.forward(eight).backward();
}

void hybrid_sharding(Rank& rank) {
  const DeviceMesh mesh{rank, {{"replicate", 2}, {"shard", 2}}};
  Model network = deep_model(rank);
  Fsdp model{network, {.group = mesh.group("shard"), .replicas = mesh.group("replicate")}};
  model.forward(eight).backward();
}

void tensor_parallel(Rank& rank) {
  const Group tp = DeviceMesh{rank, {{"dp", 2}, {"tp", 2}}}.group("tp");
  Model network{
      rank,
      {ColwiseLinear{3, 6, tp}, RowwiseLinear{6, 5, tp}, ColwiseLinear{5, 6, tp}, RowwiseLinear{6, 2, tp}}};
  network.forward(eight).backward();
}

// PyTorch's first step also agrees on shapes, in a way that changes between versions and that moves
// DDP's rebuild forward. So it is the third step that counts.
template <class Stage>
void steady_step(Rank& rank, Stage& stage, const PipelineOptions& options) {
  Pipeline pipeline{stage, options};
  for (int step = 0; step < 2; ++step) pipeline.step({.size = 10});
  rank.world().all_reduce(rank.zeros(1, DType::i8));
  pipeline.step({.size = 10});
}

template <Schedule schedule>
void pipeline(Rank& rank) {
  Model stage{rank, {Linear{4, 4}}};
  steady_step(rank, stage, {.schedule = schedule, .microbatches = 5});
}

template <class Wrapper>
void wrapped_pipeline(Rank& rank) {
  const DeviceMesh mesh{rank, {{"pp", 2}, {"dp", 2}}};
  Model stage{rank, {Linear{4, 6}, Linear{6, 4}}};
  Wrapper wrapped{stage, {.group = mesh.group("dp")}};
  steady_step(rank, wrapped, {.group = mesh.group("pp"), .microbatches = 5});
}

void objects(Rank& rank) {
  broadcast_object(rank, rank.world(), "object", 1);
  all_gather_object(rank, rank.world(), "object");
  gather_object(rank, rank.world(), "object", 2);
  scatter_object(rank, rank.world(), {"a", "b", "c", "d"}, 3);
}

void checkpoint(Rank& rank) {
  const Checkpointer checkpointer{rank};
  checkpointer.save("checkpoint");
  checkpointer.load("checkpoint");
}

// Pickles differ in length from our objects, and PyTorch divides before a sum where we average.
std::string line_of(const Call& call, const Trace& trace) {
  std::ostringstream line;
  line << name_of(call.op);
  if (call.op != Op::barrier) {
    line << ' ' << name_of(call.dtype) << '[' << (call.dtype == DType::u8 ? "*" : std::to_string(call.count))
         << ']';
  }
  if (call.reduction > Reduction::avg) line << ' ' << name_of(call.reduction);
  if (call.peer != no_rank) line << " rank " << call.peer;
  if (const auto& members = trace.groups.at(call.group).members; members.size() != trace.ranks.size()) {
    line << " among";
    for (const int member : members) line << ' ' << member;
  }
  return line.str() + '\n';
}

using Namesake = std::pair<const char*, void (*)(Rank&)>;
const std::vector<Namesake> loops{{"ddp", ddp},
                                  {"ddp_buckets", ddp_buckets},
                                  {"ddp_unused", ddp_unused},
                                  {"accumulation", accumulation},
                                  {"sync_batch_norm", sync_batch_norm},
                                  {"grad_scaler", grad_scaler},
                                  {"metric", metric},
                                  {"join_and_zero", join_and_zero},
                                  {"fsdp", fsdp},
                                  {"fsdp_prefetch", fsdp_prefetch},
                                  {"hybrid_sharding", hybrid_sharding},
                                  {"tensor_parallel", tensor_parallel},
                                  {"gpipe", pipeline<Schedule::gpipe>},
                                  {"one_f_one_b", pipeline<Schedule::one_f_one_b>},
                                  {"pipeline_with_ddp", wrapped_pipeline<Ddp>},
                                  {"pipeline_with_fsdp", wrapped_pipeline<Fsdp>},
                                  {"objects", objects},
                                  {"checkpoint", checkpoint}};

void all_loops(Rank& rank) {
  for (const auto& [name, body] : loops) {
    rank.world().all_reduce(rank.zeros(1, DType::f64));
    body(rank);
  }
}

// By rank and by loop. A call of f64 marks the start of a loop, and one of i8 the start of what counts in it.
std::vector<std::vector<std::string>> calls_of(const Loop& loop, const Job& job) {
  const fuzz::Target target{loop, job, {.cases = {}, .keep_trace = true, .window = 10'000}};
  const Result result = fuzz::run_once(target, {.world_size = namesake_ranks});
  for (const auto& findings : {result.findings, result.inconclusive}) {
    for (const Finding& finding : findings) ADD_FAILURE() << finding.summary << "\n" << finding.detail;
  }
  std::vector<std::vector<std::string>> calls;
  if (!result.trace) return calls;
  for (const RankRecord& rank : result.trace->ranks) {
    std::vector<std::string>& texts = calls.emplace_back();
    for (const Event& event : rank.events) {
      if (event.call.dtype == DType::f64) texts.emplace_back();
      if (texts.empty() || event.call.op == Op::new_group || event.call.op == Op::split) continue;
      if (event.call.dtype == DType::i8) texts.back().clear();
      texts.back() += line_of(event.call, *result.trace);
    }
  }
  return calls;
}

TEST(Namesakes, MakePyTorchsCalls) {
  constexpr const char* python = HANGFUZZ_SOURCE_DIR "/.venv/bin/python";
  if (!std::filesystem::exists(python)) GTEST_SKIP() << "it needs PyTorch, which `make setup` installs";
  ::setenv("HANGFUZZ_PYTHON", python, 0);  // NOLINT(concurrency-mt-unsafe)

  const Job script{.target = HANGFUZZ_SOURCE_DIR "/tests/loop/blocks/namesakes.py"};
  const auto theirs = calls_of(script::script_loop(script, {}), script);
  const auto ours = calls_of({.name = "blocks", .body = all_loops}, {});
  ASSERT_EQ(theirs.size(), namesake_ranks);
  for (std::size_t loop = 0; loop < loops.size(); ++loop) {
    for (int rank = 0; rank < namesake_ranks; ++rank) {
      const std::string& expected = theirs[rank].at(loop);
      EXPECT_EQ(ours.at(rank).at(loop), expected) << loops[loop].first << " on rank " << rank;
      if (ours[rank][loop] != expected) break;
    }
  }
}

}  // namespace
}  // namespace hangfuzz::testing
