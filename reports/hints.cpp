// One function for each pattern, asked in order from the surest evidence to the weakest. Where the evidence
// fits two causes, the hint gives the condition for each.
#include "hangfuzz/reports/hints.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "hangfuzz/reports/decisions.hpp"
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

// In the simulator's words, in NCCL's before and since 2.30, and in those of PyTorch's two process groups.
bool reports_a_wrong_gpu(const Finding& finding) {
  return any_of(std::array{"duplicate GPU", "Duplicate GPU", "Ranks are using the same GPU",
                           "but backend constrained to cuda", "but found tensor on cuda"},
                [&](const char* words) { return contains(finding.summary, words); });
}

std::string fails_by_itself(const Pattern& pattern) {
  const Finding& finding = pattern.finding;
  const bool on_all =
      !finding.cause.empty() && std::cmp_equal(finding.cause.front().ranks.size(), finding.world_size);
  if (!on_all || !finding.choices.empty()) return {};
  if (contains(finding.summary, "FileNotFoundError"))
    return "if that is the job's data, put it in place first; a small sample is enough";
  if (finding.first_run > 1) return {};  // It got past this line at another size.
  return "every rank fails here with nothing varied, so mend this first: what comes after it was not checked";
}

std::string wrong_device(const Pattern& pattern) {
  const auto second = std::ranges::find_if(
      pattern.sides, [](auto& side) { return side.connecting && side.call.communicator > 0; });
  if (second == pattern.sides.end() && !reports_a_wrong_gpu(pattern.finding)) return {};
  const bool barrier = second != pattern.sides.end() && second->call.op == Op::barrier;
  return barrier ? "set the device that the barrier uses: pass device_ids to barrier" : set_the_device;
}

std::string unused_parameters(const Pattern& pattern) {
  const std::string& summary = pattern.finding.summary;
  if (summary.find("finished reduction") == std::string::npos &&
      summary.find("reduction never finished") == std::string::npos)
    return {};
  return "some parameters got no gradient on this rank: pass find_unused_parameters=True to DDP, or use "
         "every parameter in every step";
}

std::string call_inside_join(const Pattern& pattern) {
  const auto own = [](auto& side) {
    return side.call.site.origin != std::string_view{origin::join} && !is_in_step(side);
  };
  if (pattern.only_some_from(origin::join) == nullptr || !any_of(pattern.sides, own)) return {};
  return "Join makes only DDP's and ZeRO's calls for a rank that has run out of data: move the loop's own "
         "collectives to after the Join block";
}

std::string model_parallel(const Pattern& pattern) {
  if (pattern.all_from(origin::pipeline)) {
    return "all stages must run the same number of microbatches: drop or pad a short batch, or tell every "
           "stage the number";
  }
  if (pattern.only_some_from(origin::tensor_parallel) == nullptr ||
      pattern.varied({"data", "stream"}) == nullptr)
    return {};
  return "the ranks of a tensor-parallel group must run the same batches: give each group one source of "
         "data, and "
         "let the groups stop together";
}

std::string skipped_step(const Pattern& pattern) {
  if (pattern.varied({"amp"}) == nullptr && pattern.only_some_from(origin::scaler_optimizer) == nullptr)
    return {};
  return "a rank that overflows skips its step alone: all-reduce the gradients before the scaler looks at "
         "them "
         "(ahead of scaler.step() or any test for inf), so that all ranks skip together";
}

// Beside another variation, the restart may only be what reaches the bug.
std::string uneven_resume(const Pattern& pattern) {
  const auto& choices = pattern.finding.choices;
  if (choices.empty() || !all_of(choices, [](auto& choice) { return choice.kind == "restart"; })) return {};
  return "the ranks resumed differently: load the same checkpoint on every rank, or broadcast what one rank "
         "loaded (weights, step, position in the data, best metric)";
}

std::string late_signal(const Pattern& pattern) {
  if (pattern.varied({"signal"}) == nullptr) return {};
  return "a signal reaches the ranks at different calls: let its handler only set a flag, and all-reduce "
         "that "
         "flag in every step. If the handler is a library's and your job is never pre-empted, pass "
         "--no-vary signal";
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
  if (op == Op::recv) {
    return "each rank waits to receive what its peer has not sent: check that the peers name each other, and "
           "that every recv has a send that can come first";
  }
  return "each rank waits in its send before it posts the recv that its neighbour needs: check that the "
         "peers "
         "name each other, and post sends and receives together with batch_isend_irecv";
}

std::string groups_in_a_cycle(const Pattern& pattern) {
  const auto& sides = pattern.sides;
  const auto elsewhere = [&](auto& side) { return side.call.group != sides.front().call.group; };
  if (!waits_in_cycle(pattern.finding) || !any_of(sides, elsewhere) ||
      !all_of(sides, [](auto& side) { return is_collective(side.call.op); }))
    return {};
  return "these ranks wait in different groups: create the groups, and make the calls on them, in the same "
         "order on every rank that they share";
}

std::string local_value(const Pattern& pattern) {
  if (pattern.varied({"reload"}) != nullptr && pattern.finding.kind != Verdict::divergence) {
    return "each rank goes by its own value, so the loader lengths or the branches differ: all-reduce the "
           "value first, and decide from the result";
  }
  const AppliedChoice* choice = pattern.varied({"reload", "value", "eval"});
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
  return "a rank leaves a step on its own: all-reduce a \"skip\" flag first and act on the reduced flag "
         "alone, so that all ranks skip or none does";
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
std::string unless_uneven(const Pattern& pattern, std::string fix) {
  if (!pattern.finding.decided.empty() || !any_of(pattern.sides, is_in_step)) return fix;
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
      Fix{origin::batch_norm_forward,
          "to run the model on only some ranks, call model.eval() first, so that SyncBatchNorm gathers "
          "nothing"},
      Fix{origin::checkpoint,
          "a distributed checkpoint needs all ranks: call it on every rank, or have one rank write it with "
          "torch.save"},
  };
  for (const Fix& fix : fixes) {
    const RankCall* side = pattern.only_some_from(fix.origin);
    if (side != nullptr && !pattern.others_call_too(*side)) return unless_uneven(pattern, fix.text);
  }
  return {};
}

std::string forward_on_some(const Pattern& pattern) {
  const RankCall* side = pattern.only_some_from(origin::ddp_buffers);
  if (side == nullptr || !pattern.is_role(*side)) return {};
  if (pattern.finding.decided.empty() && !pattern.guard_of(*side)) return {};
  return "to run the model on only some ranks, call the inner module (model.module) and not the DDP wrapper";
}

// No run has shown that the ranks differ at this test, so the hint says "if".
std::string guarded_call(const Pattern& pattern) {
  const auto guarded = [&](const RankCall& side) {
    return is_collective(side.call.op) && pattern.is_role(side) && pattern.guard_of(side);
  };
  if (std::ranges::count_if(pattern.sides, guarded) != 1) return {};
  // Both branches make the call, so only its arguments can differ.
  if (pattern.are_branches_of_one_test() && pattern.sides[0].call.op == pattern.sides[1].call.op) return {};
  const RankCall& side = *std::ranges::find_if(pattern.sides, guarded);
  const auto guard = pattern.guard_of(side).value_or(SourceLine{});
  if (side.call.op == Op::barrier) {
    return unless_uneven(pattern, fmt::format("every rank must reach this barrier at the same place among "
                                              "its calls: if only some pass the test on "
                                              "line {}, move it out of the branch. If the others reach one "
                                              "later, so as to go first, they must make "
                                              "no collective call before it",
                                              guard.number));
  }
  return unless_uneven(pattern, fmt::format("every rank of the group must make this {}: if only some pass "
                                            "the test on line {}, move it out of the "
                                            "branch, and keep only the use of its result there",
                                            name_of(side.call.op), guard.number));
}

std::string deciding_test(const Pattern& pattern) {
  return pattern.finding.decided.empty() ? "" : how_to_agree(pattern.finding.decided.front());
}

std::string skipped_module(const Pattern& pattern) {
  if (!pattern.all_from("fsdp.") || pattern.sides.size() < 2) return {};
  return "every rank must run the same FSDP modules in the same order: run an idle one on an empty input, or "
         "shard it with its parent";
}

std::string different_arguments(const Pattern& pattern) {
  const Call& one = pattern.sides.front().call;
  const bool in_branches = pattern.are_branches_of_one_test();
  const auto same_call = [&](auto& side) {
    return side.call.op == one.op && (same_line(side.call.site, one.site) || in_branches) &&
           std::string_view{side.call.site.origin} == one.site.origin;
  };
  if (!one.site.known() || !all_of(pattern.sides, same_call)) return {};
  if (pattern.all_from(origin::ddp_init))
    return "build the same model on every rank before wrapping it in DDP";
  if (*one.site.origin != '\0') return {};
  switch (difference(one, pattern.sides.back().call)) {
    case Difference::form:
      return "every rank must use the same form of the call: a list of tensors, or one flat tensor";
    case Difference::count:
      if (one.op == Op::all_to_all)
        return "what each rank expects must be what its peers send: exchange the split sizes first";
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

std::string nothing_routed(const Pattern& pattern) {
  if (pattern.varied({"routing"}) == nullptr) return {};
  return "the calls depend on where a rank's batch is routed: make every call on every rank, even with "
         "nothing to send";
}

std::string key_after_call(const Pattern& pattern) {
  const auto on_store = [](auto& side) { return side.call.op == Op::store_wait; };
  if (!any_of(pattern.sides, on_store) || all_of(pattern.sides, on_store)) return {};
  return "some ranks wait for a key before they make this call: whoever sets the key must do so before it "
         "waits for the call";
}

// Two sides of the user's own calls, one of which has left the loop or the program.
std::string left_early(const Pattern& pattern) {
  if (pattern.sides.size() != 2) return {};
  for (const auto& [call, gone] :
       {std::pair{&pattern.sides[0], &pattern.sides[1]}, {&pattern.sides[1], &pattern.sides[0]}}) {
    if (gone->call.op != Op::exit || !is_collective(call->call.op)) continue;
    if (pattern.others_call_too(*call)) {
      return fmt::format(
          "{} made this call fewer times than the rest: give the loop the same length on every rank",
          phrase(gone->ranks));
    }
    return fmt::format(
        "every rank of the group must make this {}: have {} make it too, if need be with zeros, or use a "
        "group of only the ranks that do",
        name_of(call->call.op), phrase(gone->ranks));
  }
  return {};
}

std::string uneven_batches(const Pattern& pattern) {
  const auto& sides = pattern.sides;
  const auto past = std::ranges::find_if_not(sides, is_in_step);
  const bool stepping = any_of(sides, is_in_step) && past != sides.end();
  if (pattern.varied({"data"}) != nullptr) {
    return "the data does not divide evenly. If the shards differ in length, pad them to one length, as "
           "DistributedSampler does; otherwise look for a branch on a short last batch";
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
      "where a value "
      "that one rank has sets the length or skips a batch, all-reduce the value first, or broadcast it";
  const bool all_get_there =
      past->call.op == Op::barrier || past->call.op == Op::exit || pattern.others_call_too(*past);
  if (all_get_there) return hint;
  return fmt::format("if only {} can reach this {}, make every rank call it. Otherwise {}",
                     phrase(past->ranks), name_of(past->call.op), hint);
}

std::string own_point(const Pattern& pattern) {
  const AppliedChoice* choice = pattern.varied({"user"});
  if (choice == nullptr || choice->choice.rank == no_rank) return {};
  const bool in_backward = pattern.only_some_from(origin::ddp_gradients) != nullptr &&
                           any_of(pattern.sides, [](auto& side) { return side.call.op == Op::exit; });
  return fmt::format(
      "the calls depend on '{}', which can differ between ranks: agree on it first, or make the same calls "
      "whatever it is{}",
      choice->choice.point,
      in_backward ? ". If it leaves parameters unused, pass find_unused_parameters=True to DDP" : "");
}

std::string unaveraged_gradients(const Pattern& pattern) {
  if (pattern.varied({"user", "routing"}) == nullptr || !pattern.uses("ddp.")) return {};
  return "if a batch can leave parameters unused, pass find_unused_parameters=True: without it DDP does not "
         "average "
         "that step's gradients, and after the last step it raises no error. Otherwise, make sure that all "
         "ranks "
         "take the same optimizer steps";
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
  if (finding.kind == Verdict::crash)
    return first_of(pattern, {wrong_device, unused_parameters, fails_by_itself, deciding_test});
  if (finding.kind == Verdict::divergence)
    return first_of(pattern, {uneven_resume, skipped_step, hash_order, local_value, unseeded_generator,
                              unaveraged_gradients, deciding_test});
  if (pattern.sides.empty()) return deciding_test(pattern);
  // The test is known, so only the rules that have a better fix than to agree on it are asked.
  if (!finding.decided.empty()) {
    return first_of(
        pattern, {group_creation, wrong_device, long_absence, uneven_resume, late_signal, call_inside_join,
                  skipped_step, hash_order, model_parallel, sends_in_a_cycle, short_stream,
                  library_call_on_some, forward_on_some, skipped_module, different_arguments, nothing_routed,
                  groups_in_a_cycle, unseeded_generator, deciding_test});
  }
  return first_of(pattern, {group_creation,
                            wrong_device,
                            long_absence,
                            uneven_resume,
                            late_signal,
                            call_inside_join,
                            skipped_step,
                            hash_order,
                            model_parallel,
                            sends_in_a_cycle,
                            local_value,
                            short_stream,
                            skipped_batch,
                            library_call_on_some,
                            forward_on_some,
                            skipped_module,
                            different_arguments,
                            nothing_routed,
                            groups_in_a_cycle,
                            key_after_call,
                            unseeded_generator,
                            guarded_call,
                            timing,
                            own_point,
                            uneven_batches,
                            left_early});
}

}  // namespace hangfuzz::reports
