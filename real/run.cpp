// The launcher of our own.
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "hangfuzz/real/hub.hpp"
#include "hangfuzz/real/module.hpp"
#include "hangfuzz/real/rank_process.hpp"
#include "hangfuzz/real/signals.hpp"
#include "hangfuzz/real/verdict.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::real {
namespace {

// Gloo connects every pair of ranks, and each connection takes a descriptor on both sides.
constexpr int max_local_ranks = 256;

// The ranks' processes. None outlives this object, or this process.
class Children {
 public:
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children() {
    for (const Child& child : children_) {
      if (!child.status) kill(child.id, SIGKILL);
    }
    for (const Child& child : children_) {
      if (!child.status) reap(child.id);
    }
  }

  void start(const std::function<int()>& main) {
    static_cast<void>(std::fflush(nullptr));
    const pid_t id = fork_tied();
    if (id < 0) throw Unsupported{"cannot start a rank: " + std::generic_category().message(errno)};
    if (id > 0) return children_.push_back({id});
    static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
    // The child must never unwind into its parent's code. It leaves by exit(), for the loop's own globals.
    [&]() noexcept { std::exit(main()); }();
  }

  // How the rank's process ended: "" if it did so cleanly. Empty if it is still there at the deadline.
  std::optional<std::string> await_end(int rank, Clock::time_point deadline) {
    Child& child = children_.at(rank);
    for (; !child.status; usleep(1000)) {
      child.status = try_reap(child.id);
      if (child.status) break;
      if (Clock::now() >= deadline || SignalTrap::request() != 0) return std::nullopt;
    }
    if (WIFSIGNALED(*child.status)) return fmt::format("killed by {}", signal_name(WTERMSIG(*child.status)));
    if (WEXITSTATUS(*child.status) == 0) return "";
    return fmt::format("its process exited with status {}", WEXITSTATUS(*child.status));
  }

 private:
  struct Child {
    pid_t id;
    std::optional<int> status{};
  };
  std::vector<Child> children_;
};

void check_size(const Job& job, int ranks, const Options& options) {
  check_local_ranks(ranks);
  if (job.nodes < 1 || ranks % job.nodes != 0) {
    throw BadInput{fmt::format("{} ranks do not divide among {} machines", ranks, job.nodes)};
  }
  if (job.nodes > 1 && job.backend == Backend::nccl && !options.share_gpus) {
    throw BadInput{
        fmt::format("the job has {} machines: start it with torchrun, mpirun or srun, or put it on "
                    "this one with --share-gpus",
                    job.nodes)};
  }
}

// A rank can still die in a destructor, or be failed by a sanitizer.
Result check_exits(Result result, Children& children, int ranks) {
  const auto deadline = seconds_from_now(90);
  std::vector<RankReport> reports(ranks, RankReport{.record = {.state = HostState::finished}});
  for (int rank = 0; rank < ranks; ++rank) {
    const std::string end = children.await_end(rank, deadline).value_or("its process did not end");
    if (!end.empty()) mark_crashed(reports[rank], end + ", after the loop had finished");
  }
  if (SignalTrap::request() == 0) result.findings = judge(reports, result.job).findings;
  return result;
}

Ending launch(const Loop& loop, const Job& job, const Plan& plan, const Options& options) {
  const int local_size = plan.world_size / job.nodes;
  std::optional<SignalTrap> signals;  // Outlives the children, so that they are gone before this process.
  std::optional<Switchboard> board{std::in_place, plan.world_size, ""};
  Children children;
  for (int rank = 0; rank < plan.world_size; ++rank) {
    auto ends = socket_pair();
    board->admit(std::move(ends.first));
    children.start([&] {
      board.reset();  // A rank that held the hub's ends would hide the hub's death from the others.
      const Launch place{.rank = rank,
                         .world_size = plan.world_size,
                         .local_rank = rank % local_size,
                         .local_size = local_size};
      return be_rank(loop, job, plan, options, place, Link{std::move(ends.second)});
    });
  }

  signals.emplace(false);
  const auto explain_loss = [&](int rank) {
    const std::string end =
        children.await_end(rank, seconds_from_now(5)).value_or("it closed the watchdog's socket");
    return end.empty() ? "its process exited before the loop had returned" : end;
  };
  Ending ending = watch_job(*board, {job, start_patience(job, options), options.records, explain_loss});
  if (ending.signal != 0 || ending.result.verdict() != Verdict::ok) {
    board->dismiss(1, "", 6);
    return ending;
  }
  board->dismiss(0, "", 0);
  return {.result = check_exits(std::move(ending.result), children, plan.world_size)};
}

}  // namespace

void check_local_ranks(int ranks) {
  if (ranks < 1 || ranks > max_local_ranks) {
    throw BadInput{
        fmt::format("one machine runs from 1 to {} real ranks, not {}; for more, use torchrun, "
                    "mpirun or srun",
                    max_local_ranks, ranks)};
  }
}

Result run(const Loop& loop, const Job& job, const Plan& plan, const Options& options) {
  check_size(job, plan.world_size, options);
  detail::parameters_for(loop, job.parameters);
  try {
    load_module(job.backend, options.module);  // Once, for all ranks.
    Ending ending = launch(loop, job, plan, options);
    if (ending.signal == 0) return std::move(ending.result);
    fmt::print(stderr, "hangfuzz: {}\n", ending.result.notes.front());
    die_by(ending.signal);
  } catch (const Unsupported& error) {
    std::vector<RankReport> reports(plan.world_size,
                                    {.trouble = Trouble::unsupported, .message = error.what()});
    return judge(reports, job);
  }
}

}  // namespace hangfuzz::real
