#include "hangfuzz/reports/hints.hpp"

#include <algorithm>

#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::reports {

std::string hint_for(const Finding& finding) {
  const auto& sides = first_sides(finding);
  const auto varied = [&](std::string_view kind) {
    return std::ranges::any_of(finding.choices, [&](auto& choice) { return choice.kind == kind; });
  };
  const auto one_side_from = [&](std::string_view name) {
    const auto count =
        std::ranges::count_if(sides, [&](auto& side) { return side.call.site.origin == name; });
    return count > 0 && count < std::ssize(sides);
  };
  if (std::ranges::any_of(sides, [](auto& side) { return side.connecting && side.call.communicator > 0; })) {
    return "set the device: call torch.cuda.set_device(local_rank) at the start, so that every tensor of a "
           "collective is on the rank's own GPU";
  }
  if (varied("amp"))
    return "all-reduce the gradients before the scaler looks at them, ahead of scaler.step()";
  if (varied("reload"))
    return "the loader lengths differ: all-reduce the value first, then rebuild the loader from it";
  if (one_side_from(origin::ddp_buffers_no_grad))
    return "evaluate the inner module (model.module), not the DDP wrapper";
  if (one_side_from(origin::metric_compute)) {
    return "if only some ranks compute this metric, build it with sync_on_compute=False";
  }
  if (varied("data") || varied("stream")) return "give every rank the same number of batches: pad the shards";
  return {};
}

}  // namespace hangfuzz::reports
