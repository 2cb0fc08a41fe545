// One function for each pattern, asked in order from the surest evidence to the weakest. Where the evidence
// fits two faults, the hint gives the condition for each.
#include "hangfuzz/reports/hints.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "hangfuzz/reports/pattern.hpp"
#include "hangfuzz/reports/wording.hpp"
#include "hangfuzz/trace/diagnosis.hpp"
#include "hangfuzz/trace/matching.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::reports {
namespace {

using std::ranges::all_of;
using std::ranges::any_of;

constexpr const char* set_the_device =
    "set the device: call torch.cuda.set_device(local_rank) first, so that each rank's tensors go to its own "
    "GPU";

std::string group_creation(const Pattern& pattern) {
  if (!any_of(pattern.sides,
              [](auto& side) { return side.call.op == Op::new_group || side.call.op == Op::split; }))
    return {};
  return "create every group on every rank, in the same order, also on the ranks that are not its members";
}

std::string wrong_device(const Pattern& pattern) {
  const auto second = std::ranges::find_if(
      pattern.sides, [](auto& side) { return side.connecting && side.call.communicator > 0; });
  if (second == pattern.sides.end() && pattern.finding.summary.find("Duplicate GPU") == std::string::npos)
    return {};
  const bool barrier = second != pattern.sides.end() && second->call.op == Op::barrier;
  return barrier ? "set the device that the barrier uses: pass device_id to init_process_group, or "
                   "device_ids to barrier"
                 : set_the_device;
}

std::string unused_parameters(const Pattern& pattern) {
  if (pattern.finding.summary.find("Expected to have finished reduction") == std::string::npos) return {};
  return "some parameters got no gradient on this rank: pass find_unused_parameters=True to DDP, or use "
         "every parameter in every step";
}

std::string skipped_step(const Pattern& pattern) {
  if (pattern.varied({"amp"}) == nullptr && pattern.only_some_from(origin::scaler_optimizer) == nullptr)
    return {};
  return "a rank that overflows skips its step alone: all-reduce the gradients before the scaler looks at "
         "them "
         "(ahead of scaler.step() or any test for inf), so that all ranks skip together";
}

std::string hash_order(const Pattern& pattern) {
  if (pattern.varied({"hash"}) == nullptr) return {};
  return "the order of a set differs between processes: iterate over sorted(...) wherever the order decides "
         "the calls";
}

std::string long_absence(const Pattern& pattern) {
  if (pattern.finding.cause.empty() || pattern.finding.cause.back().call.op != Op::absent) return {};
  const RankSet& absent = pattern.finding.cause.back().ranks;
  const auto& trace = pattern.finding.trace;
  if (trace && trace->ranks.at(absent.first()).state == HostState::unknown) {
    return fmt::format(
        "start with {}: look in its log and its node's dmesg for a crash, an out-of-memory kill or a GPU "
        "error",
        phrase(absent));
  }
  if (pattern.finding.kind == Verdict::timeout) {
    return fmt::format(
        "if {} has long work to do here, share it between the ranks or give the group a longer timeout",
        phrase(absent));
  }
  return fmt::format(
      "find out what {} is doing instead (py-spy dump shows it): it may be stuck in its own code, such as "
      "data loading, or have left the loop early",
      phrase(RankSet{absent.first()}));
}

std::string sends_in_a_cycle(const Pattern& pattern) {
  const Op op = pattern.sides.front().call.op;
  if (!is_point_to_point(op) || !waits_in_cycle(pattern.finding) ||
      !all_of(pattern.sides, [&](auto& side) { return side.call.op == op; }))
    return {};
  return fmt::format(
      "every rank waits in its {} before it makes the call that its neighbour needs: check that the peers "
      "name each other, and post sends and receives together with batch_isend_irecv",
      name_of(op));
}

std::string groups_in_a_cycle(const Pattern& pattern) {
  const auto& sides = pattern.sides;
  const auto elsewhere = [&](auto& side) { return side.call.group != sides.front().call.group; };
  if (!waits_in_cycle(pattern.finding) || !any_of(sides, elsewhere) ||
      !all_of(sides, [](auto& side) { return is_collective(side.call.op); }))
    return {};
  return "these ranks wait in different groups: make the same calls on them in the same order on every rank "
         "that they share";
}

std::string local_value(const Pattern& pattern) {
  if (pattern.varied({"reload"}) != nullptr) {
    return "each rank goes by its own value, so the loader lengths or the branches differ: all-reduce the "
           "value first, and decide from the result";
  }
  const AppliedChoice* choice = pattern.varied({"value", "eval"});
  if (choice == nullptr || choice->choice.rank == no_rank ||
      choice->choice.point.starts_with("eval.duration"))
    return {};
  return "each rank decides from its own value: all-reduce the value first, or let one rank decide and "
         "broadcast the decision";
}

std::string short_stream(const Pattern& pattern) {
  if (pattern.varied({"stream"}) == nullptr) return {};
  return "the ranks' data can end at different steps: all-reduce a \"has data\" flag each step and stop "
         "together, or wrap the loop in Join";
}

std::string skipped_batch(const Pattern& pattern) {
  if (pattern.varied({"nan", "oom", "sample"}) == nullptr) return {};
  return "a rank skips a batch alone: all-reduce a \"skip\" flag first, so that all ranks skip it or none "
         "does";
}

std::string unseeded_generator(const Pattern& pattern) {
  if (pattern.varied({"random"}) == nullptr) return {};
  return "each rank draws its own random numbers: seed the generator alike on all ranks, or broadcast what "
         "is drawn";
}

std::string timing(const Pattern& pattern) {
  if (pattern.varied({"slow", "time", "schedule"}) == nullptr) return {};
  return "which calls a rank makes depends on timing, such as its clock or a file that another rank writes: "
         "let one rank decide, and broadcast the decision";
}

// Appended where ranks that only reached the call sooner would look the same.
std::string unless_uneven(const Pattern& pattern, const RankCall& side, std::string fix) {
  if (pattern.rank_guard(side) || !any_of(pattern.sides, is_in_step)) return fix;
  return fmt::format(
      "{}. If all ranks do get here, they ran different numbers of batches before it: pad the shards", fix);
}

std::string library_call_on_some(const Pattern& pattern) {
  struct Fix {
    const char* origin;
    const char* text;
  };
  constexpr std::array fixes{
      Fix{origin::ddp_buffers_no_grad,
          "to evaluate on only some ranks, call the inner module (model.module) and not the DDP wrapper"},
      Fix{origin::metric_compute,
          "to compute a metric on only some ranks, create it with sync_on_compute=False"},
      Fix{origin::checkpoint,
          "a distributed checkpoint needs all ranks: call it on every rank, or have one rank write it with "
          "torch.save"},
  };
  for (const Fix& fix : fixes) {
    const RankCall* side = pattern.only_some_from(fix.origin);
    if (side != nullptr && !pattern.others_call_too(*side)) return unless_uneven(pattern, *side, fix.text);
  }
  return {};
}

std::string guarded_call(const Pattern& pattern) {
  const auto guarded = [&](const RankCall& side) {
    return is_collective(side.call.op) && pattern.rank_guard(side);
  };
  if (std::ranges::count_if(pattern.sides, guarded) != 1) return {};
  const RankCall& side = *std::ranges::find_if(pattern.sides, guarded);
  const auto guard = pattern.rank_guard(side).value_or(SourceLine{});
  if (side.call.site.origin == std::string_view{origin::ddp_buffers}) {
    return "to run the model on only some ranks, call the inner module (model.module) and not the DDP "
           "wrapper";
  }
  return fmt::format(
      "only some ranks pass the test on line {}, but every rank of the group must make this {}: move it out "
      "of the branch, and keep only the use of its result there",
      guard.number, name_of(side.call.op));
}

std::string skipped_module(const Pattern& pattern) {
  if (!pattern.all_from("fsdp.") || pattern.sides.size() < 2) return {};
  return "every rank must run the same FSDP modules in the same order: run an idle one on an empty input, or "
         "shard it with its parent";
}

std::string different_arguments(const Pattern& pattern) {
  const Call& one = pattern.sides.front().call;
  const auto same_call = [&](auto& side) {
    return side.call.op == one.op && same_line(side.call.site, one.site) &&
           std::string_view{side.call.site.origin} == one.site.origin;
  };
  if (!one.site.known() || !all_of(pattern.sides, same_call)) return {};
  if (pattern.all_from(origin::ddp_init))
    return "build the same model on every rank before wrapping it in DDP";
  if (*one.site.origin != '\0') return {};
  switch (difference(one, pattern.sides.back().call)) {
    case Difference::count:
      return "the tensor must have the same size on every rank: pad it to an agreed size, and reduce the "
             "same values in the same order";
    case Difference::dtype:
      return "the tensor must have the same dtype on every rank: convert it before the call";
    case Difference::root:
      return "every rank must name the same root, as a global rank";
    case Difference::reduction:
      return "every rank must pass the same reduction";
    default:
      return {};
  }
}

std::string uneven_batches(const Pattern& pattern) {
  const auto& sides = pattern.sides;
  const auto past = std::ranges::find_if_not(sides, is_in_step);
  const bool stepping = any_of(sides, is_in_step) && past != sides.end();
  if (pattern.varied({"data"}) != nullptr) {
    return "the shards differ in length when the data does not divide evenly: pad them to one length, as "
           "DistributedSampler does";
  }
  if (!stepping || past->call.op == Op::store_wait) return {};
  const auto forward_only = [](const RankCall& call) {
    return call.call.site.origin == std::string_view{origin::ddp_buffers};
  };
  const auto& agreed = pattern.finding.agreed;
  if (any_of(sides, forward_only) && agreed.size() > 2 && all_of(agreed, forward_only)) {
    return "with gradients on, every forward of the DDP wrapper broadcasts, and the ranks run different "
           "numbers of them: "
           "pad the shards to one length, or call the inner module (model.module)";
  }
  std::string hint =
      "the ranks run different numbers of steps. Where loader lengths differ, pad the shards or use Join; "
      "where a rank's own "
      "value sets the length or skips a batch, all-reduce the value first";
  const bool all_get_there =
      past->call.op == Op::barrier || past->call.op == Op::exit || pattern.others_call_too(*past);
  if (all_get_there) return hint;
  return fmt::format("if only {} can reach this {}, make every rank call it. Otherwise {}",
                     phrase(past->ranks), name_of(past->call.op), hint);
}

std::string own_point(const Pattern& pattern) {
  const AppliedChoice* choice = pattern.varied({"user"});
  if (choice == nullptr || choice->choice.rank == no_rank) return {};
  return fmt::format(
      "'{}' can differ between ranks: agree on it first (all-reduce or broadcast it), and act on the agreed "
      "value",
      choice->choice.point);
}

using Rule = std::string (*)(const Pattern&);

std::string first_of(const Pattern& pattern, std::initializer_list<Rule> rules) {
  for (const Rule rule : rules) {
    if (std::string hint = rule(pattern); !hint.empty()) return hint;
  }
  return {};
}

}  // namespace

std::string hint_for(const Finding& finding) {
  const Pattern pattern{finding};
  if (finding.kind == Verdict::crash) return first_of(pattern, {wrong_device, unused_parameters});
  if (finding.kind == Verdict::divergence) return first_of(pattern, {skipped_step, hash_order});
  if (pattern.sides.empty()) return {};
  return first_of(pattern, {group_creation, wrong_device, long_absence, skipped_step, hash_order,
                            sends_in_a_cycle, local_value, short_stream, skipped_batch, library_call_on_some,
                            guarded_call, skipped_module, different_arguments, groups_in_a_cycle,
                            unseeded_generator, timing, own_point, uneven_batches});
}

}  // namespace hangfuzz::reports
