#include "hangfuzz/loop/torch/operators.hpp"

#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "hangfuzz/loop/torch/user_lines.hpp"

namespace hangfuzz::libtorch::detail {
namespace {

using hangfuzz::detail::Access;

// The dispatcher's one spare key that a thread can switch on. It comes before autograd and autocast.
constexpr c10::DispatchKey watch_key = c10::DispatchKey::TESTING_ONLY_GenericMode;

thread_local OperatorWatch* this_threads_watch = nullptr;

void add_tensors(const c10::IValue& argument, std::vector<at::Tensor>& tensors) {
  if (argument.isList()) {
    for (const c10::IValue& element : argument.toListRef()) add_tensors(element, tensors);
  } else if (argument.isTensor()) {
    const at::Tensor& tensor = argument.toTensor();
    if (tensor.defined() && tensor.has_storage() && !tensor.is_meta() && !tensor.is_nested())
      tensors.push_back(tensor);
  }
}

}  // namespace

OperatorWatch::OperatorWatch(Rank& rank, hangfuzz::detail::Relay* relay)
    : rank_(&rank), relay_(relay), forwards_(rank), watching_(watch_key) {
  [[maybe_unused]] static const torch::Library* const registration = [] {
    auto* library = new torch::Library{torch::Library::IMPL, "_", watch_key, __FILE__, __LINE__};
    library->fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
    return library;
  }();
  this_threads_watch = this;
}

OperatorWatch::~OperatorWatch() { this_threads_watch = nullptr; }

OperatorWatch* OperatorWatch::current() { return this_threads_watch; }

// Tells the simulator where an operator touches memory of an asynchronous call. Returns true if only the
// operators that this one is made of can tell whether it does: zeros_like needs no values, and clone does.
bool OperatorWatch::check_uses(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) const {
  const c10::FunctionSchema& schema = op.schema();
  if (!schema.name().starts_with("aten::") || op.hasTag(at::Tag::inplace_view)) return false;
  const bool computes = schema.is_mutable() || op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const c10::AliasInfo* alias = schema.arguments()[at].alias_info();
    const bool writes = alias != nullptr && alias->isWrite();
    std::vector<at::Tensor> tensors;
    add_tensors(arguments[at], tensors);
    for (const at::Tensor& tensor : tensors) {
      // Of one with gaps, only the first element is sure to be touched.
      const std::int64_t count =
          tensor.is_non_overlapping_and_dense() ? tensor.numel() : std::min<std::int64_t>(tensor.numel(), 1);
      const Buffer bytes =
          rank_->view(tensor.data_ptr(), count * tensor.element_size(), DType::u8, rank_->current_device(),
                      std::make_shared<c10::Storage>(tensor.storage()));
      if (!relay_->may_be_in_use(bytes)) continue;
      if (!computes) return true;
      if (alias == nullptr || writes)
        relay_->access(bytes, writes ? Access::write : Access::read, user_line());
    }
  }
  return false;
}

void OperatorWatch::intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                              torch::jit::Stack* stack) {
  const auto proceed = [&] {
    op.redispatchBoxed(keys & c10::DispatchKeySet{c10::DispatchKeySet::FULL_AFTER, watch_key}, stack);
  };
  std::optional<c10::impl::ExcludeDispatchKeyGuard> unwatched{watch_key};
  OperatorWatch* watch = current();
  if (watch == nullptr) return proceed();  // LibTorch hands the key on to its own threads.

  const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
  hangfuzz::detail::Relay* relay = watch->relay_;
  // Its result is a number, for which the host must wait.
  if (relay != nullptr && relay->has_run_ahead() && op.hasTag(at::Tag::data_dependent_output))
    std::ignore = watch->rank_->zeros(1).item(user_line());
  const bool looks_inside = relay != nullptr && relay->has_open_calls() && watch->check_uses(op, arguments);
  bool is_varied = false;
  if (!watch->is_inside_operator_) {
    std::vector<at::Tensor> tensors;
    for (const c10::IValue& argument : arguments) add_tensors(argument, tensors);
    is_varied = watch->forwards_.before(op, tensors);
  }

  if (looks_inside) {
    const auto leave = c10::make_scope_exit([&, before = std::exchange(watch->is_inside_operator_, true)] {
      watch->is_inside_operator_ = before;
      unwatched.emplace(watch_key);
    });
    unwatched.reset();
    proceed();
  } else {
    proceed();
  }
  if (!is_varied) return;
  c10::IValue& output = torch::jit::peek(*stack, 0, op.schema().returns().size());
  output = watch->forwards_.vary_output(output.toTensor());
}

}  // namespace hangfuzz::libtorch::detail
