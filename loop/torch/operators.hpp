// Not public: sees each of LibTorch's operators that a rank's thread runs.
#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

#include "hangfuzz/loop/torch/forwards.hpp"
#include "hangfuzz/loop/torch/relay.hpp"

namespace hangfuzz::libtorch::detail {

// It watches the thread that makes it, for as long as it lives. Real training has none, and so pays nothing.
class OperatorWatch {
 public:
  // `relay` is null on a real rank that replays a case.
  OperatorWatch(Rank& rank, hangfuzz::detail::Relay* relay);
  OperatorWatch(const OperatorWatch&) = delete;
  OperatorWatch& operator=(const OperatorWatch&) = delete;
  ~OperatorWatch();

  // Null on a thread that is not watched.
  static OperatorWatch* current();
  Forwards& forwards() { return forwards_; }

 private:
  static void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack);
  bool check_uses(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) const;

  Rank* rank_;
  hangfuzz::detail::Relay* relay_;
  Forwards forwards_;
  bool is_inside_operator_ = false;
  c10::impl::IncludeDispatchKeyGuard watching_;
};

}  // namespace hangfuzz::libtorch::detail
