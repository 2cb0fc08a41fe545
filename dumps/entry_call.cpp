#include "hangfuzz/dumps/entry_call.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace hangfuzz::dumps {
namespace {

// In the order of DType.
constexpr std::array<std::string_view, 10> dtype_names{"Half", "BFloat16", "Float", "Double", "Char",
                                                       "Byte", "Short",    "Int",   "Long",   "Bool"};

// Variants share the start of their names: all_gather_single, _all_gather_base, allgather_coalesced.
std::optional<Op> op_named(std::string_view name) {
  using Start = std::pair<std::string_view, Op>;
  static constexpr std::array starts{
      Start{"all_reduce_barrier", Op::barrier},
      Start{"all_reduce", Op::all_reduce},
      Start{"allreduce", Op::all_reduce},
      Start{"sparse_all_reduce", Op::all_reduce},
      Start{"all_gather", Op::all_gather},
      Start{"allgather", Op::all_gather},
      Start{"all_to_all", Op::all_to_all},
      Start{"reduce_scatter", Op::reduce_scatter},
      Start{"reduce", Op::reduce},
      Start{"broadcast", Op::broadcast},
      Start{"barrier", Op::barrier},
      Start{"gather", Op::gather},
      Start{"scatter", Op::scatter},
      Start{"split", Op::split},
      Start{"send", Op::send},
      Start{"recv", Op::recv},
  };
  if (name.starts_with('_')) name.remove_prefix(1);
  const auto* found =
      std::ranges::find_if(starts, [&](const Start& start) { return name.starts_with(start.first); });
  return found == starts.end() ? std::nullopt : std::optional{found->second};
}

}  // namespace

EntryName parse_entry_name(std::string_view name) {
  EntryName parsed;
  if (const auto colon = name.find(':'); colon != std::string_view::npos)
    parsed.recorder = name.substr(0, colon);
  if (parsed.recorder == "gloo") parsed.backend = Backend::gloo;
  name.remove_prefix(name.rfind(':') + 1);
  parsed.operation = name.substr(0, name.find(' '));
  parsed.op = op_named(parsed.operation);
  parsed.ends_batch = !parsed.op && parsed.operation.ends_with("coalesced");
  if (const auto arrow = name.find_last_of("->"); arrow != std::string_view::npos) {
    std::from_chars(name.data() + arrow + 1, name.data() + name.size(), parsed.peer);
  }
  return parsed;
}

std::string_view set_payload(Call& call, std::string_view operation, const Tensors& inputs,
                             const Tensors& outputs) {
  if (call.op == Op::barrier || call.op == Op::split) return {};
  // Ranks other than the root record an empty tensor, or none, for the side that they do not use.
  const bool rooted_list = call.op == Op::gather || call.op == Op::scatter;
  bool use_outputs = call.op == Op::reduce_scatter || call.op == Op::recv || inputs.dtype.empty();
  if (rooted_list)
    use_outputs = inputs.smallest == 0 || (outputs.smallest != 0 && outputs.smallest < inputs.smallest);
  const Tensors& own = use_outputs && !outputs.dtype.empty() ? outputs : inputs;
  call.count = rooted_list ? own.smallest : own.total;

  const bool uneven = call.op == Op::all_to_all || operation.ends_with("_v") ||
                      operation.starts_with("sparse") || (call.op == Op::all_gather && !outputs.even) ||
                      (call.op == Op::reduce_scatter && !inputs.even);
  const bool recorded = !own.dtype.empty() && !(rooted_list && call.count == 0);
  if (uneven || !recorded) call.count = any_count;
  if (!recorded) return {};
  const auto* dtype = std::ranges::find(dtype_names, own.dtype);
  if (dtype == dtype_names.end()) return own.dtype;
  call.dtype = static_cast<DType>(dtype - dtype_names.begin());
  return {};
}

std::string_view torch_name_of(DType dtype) { return dtype_names.at(static_cast<std::size_t>(dtype)); }

}  // namespace hangfuzz::dumps
