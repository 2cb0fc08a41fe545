#include "hangfuzz/dumps/export.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "hangfuzz/dumps/dump.hpp"
#include "hangfuzz/dumps/entry_call.hpp"
#include "hangfuzz/dumps/pickler.hpp"
#include "hangfuzz/trace/files.hpp"

namespace hangfuzz::dumps {
namespace {

// A simulated run has no date. Its dumps begin at this one, in 2001.
constexpr std::int64_t epoch_nanoseconds = 1'000'000'000'000'000'000;

std::int64_t nanoseconds(double seconds) {
  return epoch_nanoseconds + static_cast<std::int64_t>(std::clamp(seconds, 0.0, 1e9) * 1e9);
}

std::int64_t place_in(const GroupRecord& group, int rank) {
  return std::ranges::find(group.members, rank) - group.members.begin();
}

class DumpWriter {
 public:
  DumpWriter(const Trace& trace, int rank) : trace_(trace), rank_(rank) {}

  std::string write() && {
    out_.begin_dict();
    out_.text("version").text(fmt::format("{}.{}", newest_major_version, newest_minor_version));
    out_.text("comm_lib_version").text("simulated by hangfuzz");
    out_.text("pg_config").begin_dict();
    for (int id = 0; id < std::ssize(trace_.groups); ++id) write_config(id);
    out_.end_dict().text("entries").begin_list();
    const auto& events = trace_.ranks[rank_].events;
    auto record_id = static_cast<std::int64_t>(events.empty() ? 0 : events.front().index);
    for (const Event& event : events) {
      // PyTorch records no group's creation, and a call only once its communicator exists.
      if (event.call.op <= Op::recv && event.progress != Progress::connecting)
        write_entry(event, record_id++);
    }
    out_.end_list().text("pg_status").begin_dict();
    for (const auto& [id, counters] : groups_) {
      out_.text(std::to_string(id)).begin_dict();
      out_.text("last_enqueued_collective").integer(counters.collectives);
      out_.text("last_started_collective").integer(-1);
      out_.text("last_completed_collective").integer(counters.completed).end_dict();
    }
    out_.end_dict().end_dict();
    return std::move(out_).finish();
  }

 private:
  struct Counters {
    std::map<int, std::int64_t> by_communicator{};
    std::int64_t collectives = 0;  // PyTorch counts across a group's communicators.
    std::int64_t completed = -1;
    std::int64_t point_to_point = 0;
    std::int64_t operations = 0;
  };

  [[nodiscard]] std::string_view description_of(int id) const {
    const std::string& name = trace_.groups[id].name;
    return name == "world" ? "default_pg" : std::string_view{name};
  }

  void write_config(int id) {
    const GroupRecord& group = trace_.groups[id];
    if (place_in(group, rank_) == std::ssize(group.members)) return;
    std::string members;
    for (const int rank : group.members) members += fmt::format("{}{}", members.empty() ? "" : ", ", rank);
    out_.text(std::to_string(id)).begin_dict();
    out_.text("name").text(std::to_string(id)).text("desc").text(description_of(id));
    out_.text("ranks").text("[" + members + "]").end_dict();
  }

  [[nodiscard]] std::string name_of_entry(const Call& call, const GroupRecord& group) const {
    const auto library = name_of(group.backend);
    if (is_point_to_point(call.op)) {
      return fmt::format("{}:{} {}{}{}", library, name_of(call.op), place_in(group, rank_),
                         call.op == Op::send ? "->" : "<-",
                         call.peer == no_rank ? "?" : std::to_string(place_in(group, call.peer)));
    }
    if (call.op == Op::barrier && group.backend == Backend::nccl) return "nccl:all_reduce_barrier";
    return fmt::format("{}:{}", library, name_of(call.op));
  }

  // One tensor of `copies` times the call's count, or none.
  void write_tensors(std::string_view side, const Call& call, std::int64_t copies) {
    const bool barrier = call.op == Op::barrier;
    out_.text(fmt::format("{}_sizes", side)).begin_list();
    if (copies > 0) {
      out_.begin_list();
      if (copies > 1) out_.integer(copies);
      out_.integer(barrier ? 1 : std::max<std::int64_t>(call.count, 0)).end_list();
    }
    out_.end_list().text(fmt::format("{}_dtypes", side)).begin_list();
    if (copies > 0) out_.text(torch_name_of(barrier ? DType::f32 : call.dtype));
    out_.end_list();
  }

  void write_payload(const Call& call, const GroupRecord& group) {
    const auto all = std::ssize(group.members);
    const bool gives_all = call.op == Op::reduce_scatter || call.op == Op::all_to_all ||
                           (call.op == Op::scatter && call.peer == rank_);
    const bool takes_all = call.op == Op::all_gather || call.op == Op::all_to_all ||
                           (call.op == Op::gather && call.peer == rank_);
    const std::int64_t one = call.op == Op::barrier && group.backend == Backend::gloo ? 0 : 1;
    write_tensors("input", call, gives_all ? all : one);
    write_tensors("output", call, takes_all ? all : one);
  }

  void write_entry(const Event& event, std::int64_t record_id) {
    const Call& call = event.call;
    const GroupRecord& group = trace_.groups[call.group];
    const bool done = event.progress == Progress::completed;
    Counters& counters = groups_[call.group];
    if (is_collective(call.op)) {
      const auto sequence = static_cast<std::int64_t>(call.sequence % (std::uint64_t{1} << 40U));
      counters.collectives += sequence - std::exchange(counters.by_communicator[call.communicator], sequence);
      if (done) counters.completed = counters.collectives;
    } else {
      ++counters.point_to_point;
    }

    out_.begin_dict().text("frames").begin_list();
    if (call.site.known()) {
      out_.begin_dict().text("name").text(*call.site.origin == '\0' ? name_of(call.op) : call.site.origin);
      out_.text("filename").text(call.site.file).text("line").integer(call.site.line).end_dict();
    }
    out_.end_list().text("record_id").integer(record_id);
    out_.text("pg_id").integer(call.group);
    out_.text("process_group")
        .text(std::to_string(call.group))
        .text(description_of(call.group))
        .pair_of_last_two();
    out_.text("thread_name").text("hangfuzz").text("thread_id").text("0");
    out_.text("collective_seq_id").integer(counters.collectives);
    out_.text("p2p_seq_id").integer(counters.point_to_point);
    out_.text("op_id").integer(++counters.operations);
    out_.text("profiling_name").text(name_of_entry(call, group));
    out_.text("time_created_ns").integer(nanoseconds(event.time));
    write_payload(call, group);
    out_.text("state").text(done ? "completed" : "scheduled");
    out_.text("time_discovered_started_ns").none().text("time_discovered_completed_ns").none();
    out_.text("retired").boolean(done);
    out_.text("timeout_ms").integer(static_cast<std::int64_t>(std::clamp(group.timeout, 0.0, 1e9) * 1000));
    out_.text("is_p2p").boolean(is_point_to_point(call.op)).end_dict();
  }

  const Trace& trace_;
  int rank_;
  Pickler out_;
  std::map<int, Counters> groups_;
};

}  // namespace

std::string to_dump(const Trace& trace, int rank) { return DumpWriter{trace, rank}.write(); }

void write_dumps(const Trace& trace, const std::filesystem::path& folder) {
  const auto path_of = [&](std::int64_t rank) {
    return folder / fmt::format("comm_lib_trace_rank_{}", rank);
  };
  if (std::error_code ignored; std::filesystem::exists(path_of(std::ssize(trace.ranks)), ignored)) {
    throw BadInput{fmt::format("'{}' holds the dumps of a larger job; name another folder", folder.string())};
  }
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    if (trace.ranks[rank].state != HostState::unknown) write_file(path_of(rank), to_dump(trace, rank));
  }
}

}  // namespace hangfuzz::dumps
