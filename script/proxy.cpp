#include "hangfuzz/script/proxy.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>

#include "hangfuzz/script/verbs.hpp"
#include "hangfuzz/trace/origins.hpp"

namespace hangfuzz::script {
namespace {

using detail::Ticket;

// What a rank says outside its turn, or through a child. hangfuzz/_rank/status_page.py is the other end.
struct StatusPage {
  bool thread_waits;  // To make a call.
  std::string gap;    // Why the run cannot be judged, if it cannot.
};

StatusPage read_status_page(int payloads) {
  std::array<char, 4096> page{};
  std::ignore = ::pread(payloads, page.data(), page.size() - 1, 0);  // The file may end sooner.
  return {.thread_waits = page[0] != 0, .gap = &page[1]};
}

}  // namespace

// Requests, with all that they point to.
struct Proxy::Submission {
  Site site;
  int device;
  double timeout;
  bool meets_on_host;
  std::vector<detail::Request> requests{};
  std::deque<Buffer> buffers{};
  std::vector<std::int64_t> splits{};
  std::vector<std::optional<std::int64_t>> shape_only{};  // For each request.
  std::vector<std::span<std::byte>> outputs{};
};

Proxy::Proxy(Rank& rank, RankProcess& process, RunState& run, const Settings& settings)
    : rank_(rank),
      driver_(rank.driver()),
      simulation_(*driver_.simulation()),
      process_(process),
      run_(run),
      settings_(settings),
      self_(std::make_shared<Proxy*>(this)) {}

Proxy::~Proxy() {
  const StatusPage status = read_status_page(process_.payloads());
  if (!status.gap.empty()) {
    run_.has_gap = true;
    simulation_.report(detail::InconclusiveIfWrong{status.gap});
    simulation_.report(detail::InconclusiveIfClean{status.gap});
  }
  if (!finished_ && status.thread_waits) {
    simulation_.report(detail::InconclusiveIfWrong{
        "a background thread's distributed call was held back: it is made only while the main thread waits "
        "for that thread"});
  }
  if (run_.shortened_an_epoch && !has_epochs_) {
    simulation_.report(detail::InconclusiveIfWrong{fmt::format(
        "--short-epochs shortened the epochs of other ranks, but rank {} has no loader: use --steps instead",
        rank_.id())});
  }
}

void Proxy::serve() {
  send("answer", {});
  while (!finished_) {
    Message request = process_.receive();
    if (run_.restarts != nullptr) run_.restarts->note_written(rank_.id(), process_.take_written());
    if (const auto answer = handle_verb(*this, request)) {
      process_.before_answer(request.verb());
      send("answer", *answer);
    }
  }
}

void Proxy::send(std::string_view kind, const Message& values, std::int64_t before) {
  shape_only_.await_others([&](std::int64_t id) {
    return id < before && simulation_.peek(std::ranges::find(in_flight_, id, &InFlight::id)->ticket);
  });
  Message completed;
  std::size_t count = 0;
  std::erase_if(in_flight_, [&](const InFlight& call) {
    if (!simulation_.peek(call.ticket) || (call.id >= before && shape_only_.travel_with(call.id)))
      return false;
    for (const std::span<std::byte> values : call.outputs) process_.pass_output(values);
    count += shape_only_.deliver(call.id, completed) + 1;
    completed.add(call.id);
    return true;
  });
  const double now = driver_.now();
  run_.on_time(now);
  Message message = Message::of(kind, now, count);
  message.append(completed);
  message.append(values);
  process_.send(message);
}

void Proxy::interrupt(std::string_view kind, const Message& values, std::int64_t before) {
  send(kind, values, before);
  for (Message notice = process_.receive();; notice = process_.receive()) {
    if (notice.verb() == verbs::resume) return;
    handle_notice(*this, notice);
  }
}

// Another rank's fiber may be running, which this rank's errors must not reach.
void Proxy::fill(std::int64_t call) {
  try {
    interrupt("fill", Message::of(call), call);
  } catch (const std::runtime_error& error) {
    simulation_.report(detail::InconclusiveIfWrong{error.what()});
  } catch (const detail::StartAgain&) {
    simulation_.report(detail::InconclusiveIfWrong{"the run's files could not be put back from a snapshot"});
  }
}

void Proxy::add_site(Message& notice) {
  const char* file = intern(notice.text());
  Site& site = sites_.emplace_back(file, notice.number<std::uint32_t>());
  site.origin = intern(notice.text());
  site.frames = intern(notice.text());
  site.library = intern(notice.text());
  site.callers = notice.number<std::uint32_t>();
  if (*site.origin == '\0') site.origin = origin_of(site.frames);
}

void Proxy::add_segment(Message& notice) {
  const auto offset = notice.number<std::int64_t>();
  const auto bytes = notice.number<std::size_t>();
  std::ignore = ::ftruncate(process_.payloads(), std::max(::lseek(process_.payloads(), 0, SEEK_END),
                                                          offset + static_cast<std::int64_t>(bytes)));
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, process_.payloads(), offset);
  if (memory == MAP_FAILED) throw BadInput{fmt::format("out of memory for a call of {} bytes", bytes)};
  segments_.push_back({offset, static_cast<std::int64_t>(bytes),
                       std::shared_ptr<void>{memory, [bytes](void* mapped) { ::munmap(mapped, bytes); }}});
}

void Proxy::add_shape_only_payload(Message& notice) {
  const auto number = notice.number<std::int64_t>();
  shape_only_.post(number, notice.text());
}

void Proxy::split_group(const Site& site, Message& request) {
  detail::Membership& parent = *groups_.at(request.number<std::size_t>());
  driver_.split(parent, request.number(), rank_.id(), site);
}

Message Proxy::join_group(const Site& site, Message& request) {
  detail::GroupSpec spec{.name = std::string{request.text()},
                         .backend = request.name<Backend>(),
                         .timeout = request.number<double>(),
                         .has_pair_communicators = request.flag(),
                         .split_timeout = request.number<double>()};
  simulation_.report(detail::RuleSet{intern(request.text())});
  if (const int device = request.number(); device != host_device) spec.bound_device = device;
  while (!request.at_end()) spec.members.push_back(request.number());
  run_.joined_a_group = true;
  groups_.push_back(&driver_.join_group(spec, site));
  return Message::of(groups_.size() - 1);
}

Message Proxy::submit(const Site& site, Message& request) {
  const OnStream stream{simulation_, request};
  const auto id = request.number<std::int64_t>();
  const std::string_view mode = request.text();
  const bool payload_is_late = request.flag();
  Submission submission{.site = site,
                        .device = stream.device(),
                        .timeout = request.number<double>(),
                        .meets_on_host = request.flag()};
  while (!request.at_end()) read_call(request, submission);

  std::function<void()> fill_later;
  if (payload_is_late) {
    process_.stop_copying();
    // The host ran ahead of the call that gives it this input, and can compute it only once that is done.
    fill_later = [self = std::weak_ptr{self_}, id] {
      if (const auto proxy = self.lock()) (*proxy)->fill(id);
    };
  }
  for (std::size_t index = 0; index < submission.requests.size(); ++index) {
    const detail::Request& call = submission.requests[index];
    if (const auto payload = submission.shape_only[index]) {
      shape_only_.join(id, *payload, call, fill_later);
    } else if (call.input != nullptr) {
      call.input->memory().fill = fill_later;
    }
  }
  const Ticket ticket =
      mode == "batch" ? driver_.submit_batch(submission.requests)
                      : driver_.submit(submission.requests.at(0),
                                       mode == "blocking" ? detail::Mode::blocking : detail::Mode::async);
  in_flight_.push_back({id, ticket, std::move(submission.outputs)});
  if (mode == "blocking") simulation_.settle(ticket, site);
  return Message::of(ticket.queue, ticket.position);
}

void Proxy::read_call(Message& request, Submission& submission) {
  const int group = request.number();
  detail::Request& made = submission.requests.emplace_back();
  made.membership = groups_.at(static_cast<std::size_t>(group));
  made.timeout = submission.timeout;
  made.meets_on_host = submission.meets_on_host;
  made.call = {.op = request.name<Op>(),
               .dtype = request.name<DType>(),
               .reduction = request.name<Reduction>(),
               .listed = request.flag(),
               .device = submission.device,
               .peer = request.number(),
               .tag = request.number(),
               .count = request.number<std::int64_t>(),
               .site = submission.site};
  submission.shape_only.emplace_back();
  for (const Buffer** side : {&made.input, &made.output}) {
    const Buffer& buffer =
        submission.buffers.emplace_back(read_buffer(request, submission, side == &made.input));
    if (buffer.defined()) *side = &buffer;
  }
  if (made.call.op == Op::all_reduce || made.call.op == Op::broadcast) made.output = made.input;
  if (made.call.count == any_count) {
    const auto members = static_cast<std::size_t>(made.membership->group().size());
    submission.splits.resize(2 * members);
    for (std::int64_t& split : submission.splits) split = request.number<std::int64_t>();
    made.input_splits = std::span{submission.splits}.first(members);
    made.output_splits = std::span{submission.splits}.last(members);
  }
  if (settings_.breakpoint) offer_debugger(made.call, group);
}

// The offset is -1 for no buffer, and -2 - N for a shape-only one with payload N.
Buffer Proxy::read_buffer(Message& request, Submission& submission, bool is_input) {
  const Call& call = submission.requests.back().call;
  const auto offset = request.number<std::int64_t>();
  const auto count = request.number<std::int64_t>();
  if (offset == -1) return {};
  if (offset < 0) {
    submission.shape_only.back() = -2 - offset;
    const auto bytes = static_cast<std::size_t>(count) * size_of(call.dtype);
    return {driver_, driver_.allocate(bytes, call.device, true), count, call.dtype};
  }
  const std::int64_t end = offset + count * static_cast<std::int64_t>(size_of(call.dtype));
  const auto segment = std::ranges::find_if(segments_, [&](const Segment& part) {
    return part.offset <= offset && end <= part.offset + part.bytes;
  });
  if (count < 0 || segment == segments_.end()) Message::garbled();
  const std::span values{static_cast<std::byte*>(segment->memory.get()) + (offset - segment->offset),
                         static_cast<std::size_t>(end - offset)};
  is_input ? process_.pass_input(values) : submission.outputs.push_back(values);
  return rank_.view(values.data(), count, call.dtype, Device{call.device}, segment->memory);
}

void Proxy::offer_debugger(const Call& call, int group) {
  const bool collective = is_collective(call.op);
  const std::uint64_t sequence =
      ++sequences_[{group, collective ? Op::barrier : call.op, collective ? no_rank : call.peer}];
  const Breakpoint& wanted = *settings_.breakpoint;
  if (wanted.rank == rank_.id() && wanted.call.op == call.op && same_line(wanted.call.site, call.site) &&
      sequence >= wanted.call.sequence) {
    interrupt("debug", {});
  }
}

void Proxy::fail(const Site& site, Message& report) {
  const bool about_communication = report.flag();
  const std::string summary{report.text()};
  simulation_.set_exit(site, std::string{report.text()});
  if (const auto& wanted = settings_.breakpoint; wanted && wanted->rank == rank_.id()) interrupt("debug", {});
  throw RankError{summary, site,
                  about_communication ? RankError::About::communication : RankError::About::other};
}

}  // namespace hangfuzz::script
