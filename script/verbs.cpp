#include "hangfuzz/script/verbs.hpp"

#include <iostream>
#include <string>
#include <unordered_map>

#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/script/proxy.hpp"
#include "hangfuzz/script/test_log.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/number.hpp"

namespace hangfuzz::script {

constexpr std::string_view verbs::error = "error";    // Last words, in place of any other message.
constexpr std::string_view verbs::finish = "finish";  // The program has run to its end.
constexpr std::string_view verbs::resume = "resume";  // The rank has done what it was interrupted for.
constexpr std::string_view verbs::spawn = "spawn";    // A launcher starts ranks.
constexpr std::string_view verbs::trains = "trains";  // A trial ends: it trains, and has started no ranks.
constexpr std::string_view verbs::no_launcher = "no_launcher";  // It acts as a rank does.
constexpr std::string_view verbs::vary = "vary";
constexpr std::string_view verbs::step_end = "step.end";
constexpr std::string_view verbs::snapshot_offer = "snapshot.offer";
constexpr std::string_view verbs::snapshot_resumed = "snapshot.resumed";
constexpr std::string_view verbs::snapshot_missed = "snapshot.missed";

namespace {

// One message, and all that its handler may act on. Fields are read in order, so a call that reads several
// needs braces, or a variable for each.
struct Incoming {
  Proxy& proxy;
  Message& fields;
  Rank& rank = proxy.rank();
  RunState& run = proxy.run();
  detail::Driver& driver = rank.driver();
  detail::Simulation& simulation = *driver.simulation();
  Site site = Site::unknown();
  Message answer{};

  std::string text() { return std::string{fields.text()}; }
  std::uint64_t digest() { return fields.number<std::uint64_t>(); }
  detail::Ticket ticket() { return {.queue = fields.number(), .position = fields.number<std::uint64_t>()}; }
  Site read_site() { return proxy.read_site(fields); }
  Restarts& restarts() {
    if (run.restarts == nullptr) Message::garbled();
    return *run.restarts;
  }
};

void wait_for_call(Incoming& in) {
  const OnStream stream{in.simulation, in.fields};
  const detail::Ticket ticket = in.ticket();
  in.driver.wait(ticket, in.site);
  in.simulation.settle(ticket, in.site);
}

void block_on_call(Incoming& in) {
  const detail::Ticket ticket = in.ticket();
  const Op op = in.fields.name<Op>();
  in.answer.add(in.simulation.block(ticket, op, in.fields.patience(), in.site));
}

void block_on_stream(Incoming& in) {
  const OnStream stream{in.simulation, in.fields};
  in.simulation.block(in.simulation.record_event(stream.device()), Op::read, std::nullopt, in.site);
}

void record_event(Incoming& in) {
  const OnStream stream{in.simulation, in.fields};
  const detail::Ticket ticket = in.simulation.record_event(stream.device());
  in.answer = Message::of(ticket.queue, ticket.position);
}

void wait_for_event(Incoming& in) {
  const OnStream stream{in.simulation, in.fields};
  in.simulation.stream_wait(stream.device(), in.ticket());
}

void set_environment(Incoming& in) {
  Environment environment;
  while (!in.fields.at_end()) {
    const std::string name = in.text();
    environment[name] = in.text();
  }
  in.simulation.set_environment(environment);
}

void poll_call(Incoming& in) {
  detail::offer_pause(in.driver, in.site);
  in.answer.add(in.driver.reached(in.ticket(), in.site));
}

// The store's values travel as text, which hangfuzz/_distributed/store.py makes of their bytes.
void store_set(Incoming& in) {
  const std::string key = in.text();
  in.driver.store_set(key, in.fields.text());
}

void store_get(Incoming& in) {
  if (const auto value = in.driver.store_get(in.text(), in.site)) in.answer.add(*value);
}

void store_add(Incoming& in) {
  const std::string key = in.text();
  in.answer.add(in.driver.store_add(key, in.fields.number<std::int64_t>()));
}

void store_wait(Incoming& in) {
  const std::string key = in.text();
  if (const auto patience = in.fields.patience()) {
    in.answer.add(in.simulation.store_wait_for(key, *patience, in.site));
  } else {
    in.driver.store_wait(key, in.site);
    in.answer.add(true);
  }
}

void store_keys(Incoming& in) {
  const std::string prefix = in.text();
  for (const std::string& key : in.simulation.store_keys()) {
    if (key.starts_with(prefix)) in.answer.add(key.substr(prefix.size()));
  }
}

void sleep_rank(Incoming& in) {
  ++in.run.sleeping;
  in.driver.sleep(in.fields.number<double>(), in.site);
  --in.run.sleeping;
}

void vary_point(Incoming& in) {
  std::visit([&](auto held) { in.answer.add(held); },
             in.run.choices.vary(in.rank, in.read_site(), in.fields).value);
}

void visit_point(Incoming& in) {
  if (!in.run.choices.vary(in.rank, in.read_site(), in.fields).is_real) in.proxy.process().vary_unasked();
}

// A counter that has gone has no value.
void end_step(Incoming& in) {
  detail::StepEnd step{
      .branches = in.digest(), .replicas = in.digest(), .files = in.proxy.process().digest_of_files()};
  while (!in.fields.at_end()) {
    const std::uint64_t name = hash_text(in.fields.text());
    step.counters.emplace_back(name, parse_number<std::int64_t>(in.fields.text()));
  }
  in.simulation.end_step(std::move(step));
}

void shorten_epoch(Incoming& in) {
  in.run.shortened_an_epoch = true;
  in.simulation.report(detail::LeftOut{in.text()});
}

void shorten_loop(Incoming& in) {
  in.simulation.report(detail::LeftOut{in.text()});
  if (in.fields.flag()) {
    in.simulation.report(detail::ShortenedInnerLoop{in.fields.flag()});
  } else {
    in.simulation.report(detail::TestLogEntry{[](TestLog& log) { log.skipped_steps = true; }});
  }
}

void overrun(Incoming& in) {
  const std::string cause = in.text();
  const Settings& settings = in.proxy.settings();
  const bool is_work = cause == "size" || cause == "length";
  if (is_work && !settings.many_runs && in.rank.id() == 0) {
    std::cerr
        << "note: this job will not end soon on a CPU. To make it fit, give --shrink-model, and --steps, "
           "--short-epochs or --short-loops; `fuzz` chooses them by itself\n";
  }
  if (settings.many_runs && in.simulation.planned().empty() &&
      (cause != "shapes" || settings.may_keep_shapes))
    throw TooLarge{"the job does not fit", cause, in.digest()};
}

void before_backward_pass(Incoming& in) {
  in.answer.add(in.restarts().before_step(in.rank, in.site, in.fields));
}

void refuse_restart(Incoming& in) {
  const std::string summary = in.text();
  std::string traceback = in.text();
  if (in.run.is_refusal(in.fields))
    throw Death{{summary, in.site, RankError::About::expected}, std::move(traceback)};
}

void report_lines(Incoming& in) {
  while (!in.fields.at_end()) {
    const Site site{intern(in.fields.text()), in.fields.number<std::uint32_t>()};
    in.simulation.report(detail::LineStatus{.site = site, .holds = in.text(), .ran = in.fields.flag()});
  }
}

void report_replica(Incoming& in) {
  in.driver.report_replica({.name = in.text(),
                            .digest = in.digest(),
                            .site = in.read_site(),
                            .declared = false,
                            .history = in.digest(),
                            .last_calls = in.digest()});
}

void report_contribution(Incoming& in) {
  in.simulation.report(detail::Contribution{.rank = in.rank.id(),
                                            .call = {.op = in.fields.name<Op>(), .site = in.read_site()},
                                            .order = in.digest(),
                                            .contents = in.digest()});
}

void report_work(Incoming& in) {
  const std::string call = in.text();
  const int members = in.fields.number();
  const int loop = in.fields.number();
  in.run.lone_work.note(
      call, members, in.rank.id(),
      loop < 0 ? std::nullopt : std::optional{in.proxy.site(static_cast<std::size_t>(loop))},
      in.fields.number<double>());
}

void report_warning(Incoming& in) {
  const Site site = in.read_site();
  in.simulation.report(Warning{.summary = in.text(), .site = site});
}

void report_imports(Incoming& in) {
  while (!in.fields.at_end()) in.run.imported.emplace(in.fields.text());
}

void leave_after_error(Incoming& in) {
  const Site site = in.read_site();
  std::string error = in.text();
  in.simulation.leave_because_of(std::move(error), site, in.text());
}

void exit_rank(Incoming& in) {
  in.simulation.set_exit(in.site, {});
  in.driver.drain();
}

template <auto read>
void add_to_test_log(Incoming& in) {
  in.simulation.report(detail::TestLogEntry{[&](TestLog& log) { read(log, in.proxy, in.fields); }});
}

struct Verb {
  enum class Form : std::uint8_t {
    notice,       // The process does not wait for an answer.
    question,     // It does.
    question_at,  // It does, and the first field is a site, which the handler finds in Incoming::site.
  };
  Form form;
  void (*handle)(Incoming&);
};

const Verb& find_verb(std::string_view text) {
  using enum Verb::Form;
  using In = Incoming&;
  // clang-format off
  static const std::unordered_map<std::string_view, Verb> table{
      // Calls.
      {"join",              {question_at, [](In in) { in.answer = in.proxy.join_group(in.site, in.fields); }}},
      {"call.split",        {question_at, [](In in) { in.proxy.split_group(in.site, in.fields); }}},
      {"submit",            {question_at, [](In in) { in.answer = in.proxy.submit(in.site, in.fields); }}},
      {"call.wait",         {question_at, wait_for_call}},
      {"call.block",        {question_at, block_on_call}},
      {"call.poll",         {question_at, poll_call}},
      {"call.block_stream", {question_at, block_on_stream}},
      {"call.block_device", {question_at, [](In in) { in.driver.synchronize_device(in.fields.number(), in.site); }}},
      {"call.record_event", {question_at, record_event}},
      {"call.wait_event",   {question_at, wait_for_event}},
      {"environment",       {notice,      set_environment}},
      {"segment",           {notice,      [](In in) { in.proxy.add_segment(in.fields); }}},
      {"parcel",            {notice,      [](In in) { in.proxy.add_shape_only_payload(in.fields); }}},

      // The store.
      {"store.set",   {question_at, store_set}},
      {"store.get",   {question_at, store_get}},
      {"store.add",   {question_at, store_add}},
      {"store.wait",  {question_at, store_wait}},
      {"store.erase", {question_at, [](In in) { in.answer.add(in.simulation.store_erase(in.text())); }}},
      {"store.keys",  {question_at, store_keys}},

      // Time, and the order of the ranks.
      {"call.sleep",  {question_at, sleep_rank}},
      {"call.elapse", {question_at, [](In in) { in.driver.elapse(in.fields.number<double>(), in.site); }}},
      {"call.stuck",  {question_at, [](In in) { in.simulation.wait_for_ever(in.site); }}},
      {"call.race",   {question_at, [](In in) { detail::offer_pause(in.driver, in.site); }}},

      // Variation.
      {verbs::vary,   {question,    vary_point}},
      {"visit",       {notice,      visit_point}},
      {"varied",      {question,    [](In in) { in.answer.add(in.run.choices.varied()); }}},
      {"retract",     {notice,      [](In in) { in.simulation.report(detail::RetractedPoint{in.text()}); }}},
      {"call.first",  {question_at, [](In in) { in.answer = in.run.choices.first(in.fields); }}},
      {"call.gather", {question_at, [](In in) { in.answer = in.run.choices.gather(in.rank, in.site, in.fields); }}},

      // Tests.
      {"test",       {notice, add_to_test_log<read_test>}},
      {"test.visit", {notice, add_to_test_log<read_test_visit>}},
      {"test.sent",  {notice, add_to_test_log<read_sent_numbers>}},
      {"test.host",  {notice, add_to_test_log<read_host_reading>}},
      {"test.file",  {notice, add_to_test_log<read_library_file>}},

      // Cutting.
      {"step",                     {notice,      [](In in) { in.simulation.begin_step(); }}},
      {"epochs",                   {notice,      [](In in) { in.proxy.note_loader(); }}},
      {"shortened",                {notice,      shorten_epoch}},
      {"short_loop",               {notice,      shorten_loop}},
      {"overrun",                  {question,    overrun}},
      {"failed_after_short_epoch", {notice,      [](In in) { in.simulation.report(detail::FailedAfterShortEpoch{}); }}},
      {"call.cut",                 {question_at, [](In in) { in.simulation.cut(in.text(), in.site); }}},
      {"call.cut_unless_awaited",  {question_at, [](In in) { in.simulation.cut_unless_awaited(in.text(), in.site); }}},

      // Snapshots, and runs that rejoin the plain one.
      {verbs::step_end,       {question, end_step}},
      {verbs::snapshot_offer, {question, [](In /*in*/) {}}},
      {"snapshot.never",      {notice,   [](In in) { in.proxy.process().stop_copying(); }}},

      // Restarts.
      {"job.step",   {question_at, before_backward_pass}},
      {"job.saving", {question_at, [](In in) { in.answer.add(in.restarts().is_killed_saving(in.rank, in.site, in.text())); }}},
      {"job.kill",   {question_at, [](In in) { in.restarts().kill_job(in.rank, in.site); }}},
      {"job.exit",   {question_at, [](In in) { in.restarts().before_exit(in.fields); }}},
      {"job.refuse", {question_at, refuse_restart}},

      // For the result.
      {"site",         {notice, [](In in) { in.proxy.add_site(in.fields); }}},
      {"note",         {notice, [](In in) { in.simulation.report(detail::Note{in.text()}); }}},
      {"doubt",        {notice, [](In in) { in.simulation.report(detail::InconclusiveIfWrong{in.text()}); }}},
      {"warning",      {notice, report_warning}},
      {"worked",       {notice, report_work}},
      {"lines",        {notice, report_lines}},
      {"replica",      {notice, report_replica}},
      {"contribution", {notice, report_contribution}},
      {"trained",      {notice, [](In in) { in.run.training.note_pass(); }}},
      {"untrained",    {notice, [](In in) { in.run.training.note_none(in.fields); }}},
      {"imported",     {notice, report_imports}},

      // Endings.
      {"leaving",     {notice,      leave_after_error}},
      {"fail",        {question_at, [](In in) { in.proxy.fail(in.site, in.fields); }}},
      {"call.exit",   {question_at, exit_rank}},
      {verbs::finish, {notice,      [](In in) { in.proxy.finish(); }}},
  };
  // clang-format on
  const auto found = table.find(text);
  if (found == table.end()) Message::garbled();
  return found->second;
}

}  // namespace

std::optional<Message> handle_verb(Proxy& proxy, Message& message) {
  const Verb& verb = find_verb(message.text());
  Incoming in{.proxy = proxy, .fields = message};
  if (verb.form == Verb::Form::question_at) in.site = in.read_site();
  verb.handle(in);
  if (verb.form == Verb::Form::notice) return std::nullopt;
  return std::move(in.answer);
}

void handle_notice(Proxy& proxy, Message& message) {
  if (find_verb(message.verb()).form != Verb::Form::notice) Message::garbled();
  handle_verb(proxy, message);
}

}  // namespace hangfuzz::script
