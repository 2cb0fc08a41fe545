// Public: one stage of a pipeline, with the sends and recvs of ScheduleGPipe or Schedule1F1B.
//
// Transfers are batched where PyTorch batches them. Stages take their shapes from the batch, so the first
// step makes one all-reduce where PyTorch also exchanges shapes.
#pragma once

#include <cstdint>
#include <list>
#include <optional>

#include "hangfuzz/loop/blocks/ddp.hpp"
#include "hangfuzz/loop/blocks/fsdp.hpp"

namespace hangfuzz {

enum class Schedule : std::uint8_t { gpipe, one_f_one_b };

struct PipelineOptions {
  std::optional<Group> group{};  // Its members are the stages, in order. By default the world.
  Schedule schedule = Schedule::one_f_one_b;
  int microbatches = 4;
  std::int64_t features = 4;  // Elements per sample that pass between two stages.
};

class Pipeline {
 public:
  // A wrapped stage reduces its gradients once in a step.
  Pipeline(Model& stage, const PipelineOptions& options, Site site = {});
  Pipeline(Ddp& stage, const PipelineOptions& options, Site site = {});
  Pipeline(Fsdp& stage, const PipelineOptions& options, Site site = {});

  // Forward and backward of every microbatch.
  void step(const Batch& batch, Site site = {});
  [[nodiscard]] bool is_first() const { return group_.rank() == 0; }
  [[nodiscard]] bool is_last() const { return group_.rank() == group_.size() - 1; }

 private:
  using Transfer = std::optional<P2POp>;

  void run_gpipe(const Site& site);
  void run_one_f_one_b(const Site& site);
  void forward(const Site& site);
  void backward(const Site& site);
  // Nothing, if there is no stage at that distance from this one.
  [[nodiscard]] Transfer transfer(Op op, int distance, const Site& site) const;
  // Two transfers go as one batch.
  [[nodiscard]] Work start(const Transfer& first, const Transfer& second, const Site& site) const;

  Model* model_;
  Ddp* ddp_ = nullptr;
  Fsdp* fsdp_ = nullptr;
  PipelineOptions options_;
  Group group_;
  bool connected_ = false;

  Batch microbatch_;  // These three are of the running step.
  int backwards_ = 0;
  std::list<Loss> in_flight_;
};

}  // namespace hangfuzz
