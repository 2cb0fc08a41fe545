#pragma once

#include <string_view>

namespace hangfuzz {

// The names that Site::origin takes. The C++ building blocks and the Python front end use the same ones, so
// that one explanation and one hint serve both.
namespace origin {
inline constexpr const char* ddp_init = "ddp.init";
inline constexpr const char* ddp_rebuild = "ddp.rebuild";
inline constexpr const char* ddp_buffers = "ddp.buffers";
// The buffer broadcast of a forward without gradients: an evaluation.
inline constexpr const char* ddp_buffers_no_grad = "ddp.buffers.no_grad";
inline constexpr const char* ddp_gradients = "ddp.gradients";
inline constexpr const char* ddp_unused = "ddp.unused";
inline constexpr const char* batch_norm_forward = "sync_batch_norm.forward";
inline constexpr const char* batch_norm_backward = "sync_batch_norm.backward";
inline constexpr const char* scaler_step = "grad_scaler.step";
// A call that the user's optimizer makes inside GradScaler's step.
inline constexpr const char* scaler_optimizer = "grad_scaler.optimizer";
inline constexpr const char* metric_compute = "metric.compute";
inline constexpr const char* join = "join";
inline constexpr const char* zero_step = "zero.step";
inline constexpr const char* fsdp_unshard = "fsdp.unshard";
inline constexpr const char* fsdp_gradients = "fsdp.gradients";
inline constexpr const char* tensor_parallel = "tensor_parallel";
inline constexpr const char* pipeline = "pipeline";
inline constexpr const char* expert_dispatch = "experts.dispatch";
inline constexpr const char* checkpoint = "checkpoint";
inline constexpr const char* object_collective = "object";
}  // namespace origin

// The step that the library frames of a Python stack show, given as in Site::frames. Empty if none.
const char* origin_of(std::string_view frames);

// Why the library makes the call: "DDP broadcasts buffers in forward". Empty for an origin that is not above.
std::string_view explain_origin(std::string_view name);

}  // namespace hangfuzz
