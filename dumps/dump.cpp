#include "hangfuzz/dumps/dump.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <unordered_map>
#include <utility>

#include "hangfuzz/dumps/entry_call.hpp"
#include "hangfuzz/dumps/stacks.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::dumps {
namespace {

using Kind = Node::Kind;

constexpr std::size_t max_name_bytes = 1024;
constexpr std::size_t max_frames = 256;
constexpr double seconds_per_nanosecond = 1e-9;

// The fields of an entry that we read.
struct Fields {
  Node record_id, process_group, collective_seq_id, p2p_seq_id, profiling_name, time_created_ns,
      time_discovered_completed_ns, input_sizes, input_dtypes, output_sizes, output_dtypes, state, retired,
      frames, thread_name;
};

Node Fields::* field_named(std::string_view key) {
  using Entry = std::pair<std::string_view, Node Fields::*>;
  static constexpr std::array fields{
      Entry{"record_id", &Fields::record_id},
      Entry{"process_group", &Fields::process_group},
      Entry{"collective_seq_id", &Fields::collective_seq_id},
      Entry{"p2p_seq_id", &Fields::p2p_seq_id},
      Entry{"profiling_name", &Fields::profiling_name},
      Entry{"time_created_ns", &Fields::time_created_ns},
      Entry{"time_discovered_completed_ns", &Fields::time_discovered_completed_ns},
      Entry{"input_sizes", &Fields::input_sizes},
      Entry{"input_dtypes", &Fields::input_dtypes},
      Entry{"output_sizes", &Fields::output_sizes},
      Entry{"output_dtypes", &Fields::output_dtypes},
      Entry{"state", &Fields::state},
      Entry{"retired", &Fields::retired},
      Entry{"frames", &Fields::frames},
      Entry{"thread_name", &Fields::thread_name},
  };
  const auto* found = std::ranges::find(fields, key, &Entry::first);
  return found == fields.end() ? nullptr : found->second;
}

std::int64_t number_of(Node node) {
  return node.kind == Kind::integer ? std::max<std::int64_t>(node.number, 0) : 0;
}

void check_version(std::string_view version) {
  int major = 0;
  std::from_chars(version.data(), version.data() + version.size(), major);
  if (major == newest_major_version) return;
  throw BadInput{fmt::format("it has Flight Recorder format '{}', and this hangfuzz reads format {}.x{}",
                             version, newest_major_version,
                             major > newest_major_version ? "; upgrade it" : "")};
}

class DumpReader {
 public:
  explicit DumpReader(const Tree& tree) : tree_(tree), budget_((tree.bytes.size() + 4096) * 64) {}

  Dump read() && {
    const Node entries = tree_.find(tree_.root, "entries");
    const auto items = tree_.children(tree_.root, Kind::dict);
    dump_.version = name(tree_.find(tree_.root, "version"));
    recognise(entries);
    if (!dump_.version.empty() && !(tree_.cut_short && tree_.text(items[items.size() - 2]) == "version")) {
      check_version(dump_.version);
    }
    read_config();

    auto list = tree_.children(entries);
    dump_.cut_short =
        tree_.cut_short && (entries.kind != Kind::list || tree_.text(items[items.size() - 2]) == "entries");
    if (dump_.cut_short && !list.empty()) list = list.first(list.size() - 1);
    dump_.events.reserve(list.size());
    dump_.extras.reserve(list.size());
    for (const Node& entry : list) {
      const Fields fields = fields_of(entry);
      if (&entry == list.data()) dump_.wrapped = number_of(fields.record_id) > 0;
      read_entry(fields);
    }
    return std::move(dump_);
  }

 private:
  // A pickle can refer to one large value a million times, so work is counted against the file's size.
  void spend(std::size_t steps) {
    if (steps > budget_) throw NotADump{"it refers to the same data too many times"};
    budget_ -= steps;
  }

  std::span<const Node> children(Node node, Kind kind = Kind::list) {
    const auto found = tree_.children(node, kind);
    spend(found.size());
    return found;
  }

  Node find(Node dict, std::string_view key) {
    children(dict, Kind::dict);
    return tree_.find(dict, key);
  }

  [[nodiscard]] std::string_view name(Node node) const { return tree_.text(node).substr(0, max_name_bytes); }

  void recognise(Node entries) {
    const auto list = tree_.children(entries);
    const auto has = [&](std::string_view key) { return tree_.find(tree_.root, key).kind != Kind::other; };
    if (!dump_.version.empty() && (has("pg_config") || has("pg_status"))) return;
    if (!list.empty() && find(list.front(), "profiling_name").kind == Kind::text) return;
    if (tree_.cut_short && has("comm_lib_version")) return;
    if (has("findings") || has("results")) throw NotADump{"it is a result, which `hangfuzz report` shows"};
    throw NotADump{tree_.cut_short ? "it is cut short before anything that marks a dump"
                                   : "it has no Flight Recorder 'version' and 'pg_config'"};
  }

  void read_config() {
    const auto items = children(tree_.find(tree_.root, "pg_config"), Kind::dict);
    for (std::size_t at = 0; at < items.size(); at += 2) {
      const auto ranks = tree_.text(find(items[at + 1], "ranks"));
      spend(ranks.size());
      const char* members = ranks == "[]" ? "" : intern(ranks);
      const auto group = name(items[at]);
      if (!group.empty()) members_[group] = members;
      // Up to PyTorch 2.14, Gloo files every group under "", each overwriting the last.
      const bool is_world = name(find(items[at + 1], "desc")) == "default_pg";
      if (is_world || (group.empty() && !dump_.world_is_certain)) {
        dump_.world = members;
        dump_.world_is_certain = is_world;
      }
    }
  }

  Fields fields_of(Node entry) {
    Fields fields{};
    const auto items = children(entry, Kind::dict);
    for (std::size_t at = 0; at < items.size(); at += 2) {
      if (const auto field = field_named(tree_.text(items[at]))) fields.*field = items[at + 1];
    }
    const auto require = [](bool present, std::string_view key) {
      if (!present) throw BadInput{fmt::format("an entry has no usable '{}'", key)};
    };
    require(fields.profiling_name.kind == Kind::text, "profiling_name");
    require(fields.collective_seq_id.kind == Kind::integer, "collective_seq_id");
    require(tree_.children(fields.process_group).size() == 2, "process_group");
    return fields;
  }

  int group_of(const Fields& fields, Backend backend) {
    const auto names = tree_.children(fields.process_group);
    const auto [found, is_new] =
        groups_.try_emplace({name(names[0]), backend}, static_cast<int>(dump_.groups.size()));
    const double made = static_cast<double>(number_of(fields.time_created_ns)) * seconds_per_nanosecond;
    if (is_new) {
      const auto members = members_.find(name(names[0]));
      dump_.groups.push_back({.name = std::string{name(names[0])},
                              .description = std::string{name(names[1])},
                              .backend = backend,
                              .members = members == members_.end() ? "" : members->second,
                              .first_time = made});
    }
    double& last = dump_.groups[found->second].last_time;
    last = std::max(
        {last, made,
         static_cast<double>(number_of(fields.time_discovered_completed_ns)) * seconds_per_nanosecond});
    return found->second;
  }

  Tensors tensors_of(Node sizes, Node dtypes) {
    constexpr std::int64_t most = std::int64_t{1} << 60U;
    Tensors tensors;
    std::int64_t previous = -1;
    for (const Node shape : children(sizes)) {
      std::int64_t elements = 1;
      for (const Node extent : children(shape)) {
        const std::int64_t length = number_of(extent);
        elements = length != 0 && elements > most / length ? most : elements * length;
      }
      tensors.total = std::min(tensors.total + elements, most);
      if (elements > 0 && (tensors.smallest == 0 || elements < tensors.smallest)) tensors.smallest = elements;
      tensors.even = tensors.even && (previous < 0 || previous == elements);
      previous = elements;
    }
    if (const auto names = tree_.children(dtypes); !names.empty()) tensors.dtype = name(names.front());
    return tensors;
  }

  // A loop repeats a few stacks, and the pickle holds each frame once, so their numbers identify a stack.
  Site site_in(const Fields& fields, Op op) {
    auto frames = tree_.children(fields.frames);
    if (frames.empty()) {
      // DDP's reducer calls from the GPU's autograd thread, which has no Python stack.
      const bool reducer = fields.frames.kind == Kind::list && op == Op::all_reduce &&
                           name(fields.thread_name).starts_with("pt_autograd");
      return Site::unknown().via(reducer ? origin::ddp_gradients : "");
    }
    dump_.has_stacks = true;
    frames = frames.first(std::min(frames.size(), max_frames));
    spend(frames.size());
    std::uint64_t key = 0;
    for (const Node frame : frames) key = mix(key, static_cast<std::uint64_t>(frame.number));
    const auto [known, is_new] = sites_.try_emplace(key, Site::unknown());
    if (is_new) {
      std::vector<Frame> stack;
      for (const Node frame : frames) {
        stack.push_back({name(find(frame, "name")), name(find(frame, "filename")),
                         static_cast<std::uint32_t>(number_of(find(frame, "line")))});
        spend((stack.back().function.size() + stack.back().file.size()) / 8);
      }
      known->second = site_of(stack);
    }
    return known->second;
  }

  [[nodiscard]] Seen seen_in(const Fields& fields) const {
    const auto state = tree_.text(fields.state);
    if (state == "completed") return Seen::completed;
    if (state == "started") return Seen::started;
    return number_of(fields.retired) != 0 ? Seen::retired : Seen::scheduled;
  }

  // The classic group never updates the entries of a batch; only the entry that ends it gets anywhere.
  void end_batch(int group, Seen seen) {
    for (auto at = dump_.events.size(); at > batch_start_ && dump_.events[at - 1].call.group == group; --at) {
      const std::uint32_t batch = dump_.extras[at - 1].batch;
      if (at != dump_.events.size() && (batch == 0 || batch != dump_.extras.back().batch)) break;
      dump_.extras[at - 1].seen = std::max(dump_.extras[at - 1].seen, seen);
    }
    batch_start_ = dump_.events.size();
  }

  // The classic group gives a batch's transfers the same numbers. The hook does not, so the stack must tell.
  void place_in_batch(const Fields& fields, const Call& call, Extra& extra) {
    const auto made_by_batch = [](const Call& one) {
      return std::string_view{one.site.frames}.find(" in batch_isend_irecv\n") != std::string_view::npos;
    };
    const std::pair numbers{number_of(fields.collective_seq_id), number_of(fields.p2p_seq_id)};
    bool joins = std::exchange(last_numbers_, numbers) == numbers;
    const Call* last = dump_.events.size() > batch_start_ ? &dump_.events.back().call : nullptr;
    if (extra.recorded_first) {
      extra.batch_guessed = tree_.children(fields.frames).empty();
      joins = last != nullptr && (extra.batch_guessed || (made_by_batch(call) && made_by_batch(*last) &&
                                                          same_line(call.site, last->site)));
    }
    joins = joins && last != nullptr && last->group == call.group && is_point_to_point(last->op);
    extra.took_collectives_number = numbers.second == 0;  // Their own count starts at 1.
    extra.batch = joins ? batches_ : ++batches_;
  }

  [[nodiscard]] bool is_hook(const EntryName& entry, int group) const {
    // Gloo has listed its groups by name since the hook took over.
    if (entry.backend == Backend::gloo) return *dump_.groups[group].members != '\0';
    return entry.recorder != "nccl" && entry.recorder != "xccl";
  }

  void read_entry(const Fields& fields) {
    const EntryName entry = parse_entry_name(name(fields.profiling_name));
    if (dump_.recorder.empty()) dump_.recorder = entry.recorder;
    const int group = group_of(fields, entry.backend);
    Extra extra{.seen = seen_in(fields), .recorded_first = is_hook(entry, group)};
    if (entry.ends_batch) {
      end_batch(group, extra.seen);
      return;
    }
    if (!entry.op) {
      dump_.unknown_ops.emplace(entry.operation);
      dump_.unknown_op_pending = dump_.unknown_op_pending || extra.seen < Seen::retired;
      return;
    }
    Call call{.op = *entry.op, .group = group, .site = site_in(fields, *entry.op)};
    const auto unknown_dtype =
        set_payload(call, entry.operation, tensors_of(fields.input_sizes, fields.input_dtypes),
                    tensors_of(fields.output_sizes, fields.output_dtypes));
    if (!unknown_dtype.empty()) {
      extra.unknown_dtype = intern(unknown_dtype);
      dump_.unknown_dtypes.emplace(unknown_dtype);
    }
    if (is_point_to_point(call.op)) {
      call.peer = entry.peer;
      place_in_batch(fields, call, extra);
    } else {
      call.sequence = static_cast<std::uint64_t>(number_of(fields.collective_seq_id));
    }
    // The collectives of a batch share one number, and are one call.
    if (!dump_.events.empty() && call.sequence != 0) {
      Call& last = dump_.events.back().call;
      if (last.group == group && last.sequence == call.sequence) {
        last.count = any_count;
        dump_.extras.back().seen = extra.seen;
        return;
      }
    }
    dump_.events.push_back(
        {.call = call,
         .time = static_cast<double>(number_of(fields.time_created_ns)) * seconds_per_nanosecond});
    dump_.extras.push_back(extra);
  }

  const Tree& tree_;
  std::size_t budget_;
  Dump dump_;
  std::map<std::string_view, const char*> members_;
  std::map<std::pair<std::string_view, Backend>, int> groups_;
  std::unordered_map<std::uint64_t, Site> sites_;
  std::size_t batch_start_ = 0;
  std::uint32_t batches_ = 0;
  std::pair<std::int64_t, std::int64_t> last_numbers_;  // Of the last send or recv.
};

}  // namespace

Dump read_dump(const Tree& tree) { return DumpReader{tree}.read(); }

}  // namespace hangfuzz::dumps
