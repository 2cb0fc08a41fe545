// PyTorch's names for operations and dtypes, in both directions.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "hangfuzz/trace/call.hpp"

namespace hangfuzz::dumps {

// What a "profiling_name" such as "nccl:send 0->1" says.
struct EntryName {
  std::string_view recorder{};      // The back end's name, such as "nccl2". Each has a ring of its own.
  Backend backend = Backend::nccl;  // Every GPU library counts as NCCL.
  std::string_view operation{};
  std::optional<Op> op{};
  int peer = no_rank;       // Within the group.
  bool ends_batch = false;  // It only carries the state of the entries before it.
};

EntryName parse_entry_name(std::string_view name);

// An entry's inputs, or its outputs.
struct Tensors {
  std::int64_t total = 0;
  std::int64_t smallest = 0;  // Of those that are not empty.
  bool even = true;
  std::string_view dtype{};
};

// Sets the count and dtype, such that they are equal on all ranks of a correct call. A dtype that DType lacks
// is left as u8, and its name is returned.
std::string_view set_payload(Call& call, std::string_view operation, const Tensors& inputs,
                             const Tensors& outputs);

std::string_view torch_name_of(DType dtype);

}  // namespace hangfuzz::dumps
