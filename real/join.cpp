// A rank that torchrun, mpirun or srun has started.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <thread>

#include "hangfuzz/real/hub.hpp"
#include "hangfuzz/real/rank_process.hpp"
#include "hangfuzz/real/watchdog.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/process.hpp"

namespace hangfuzz::real {
namespace {

constexpr int bad_input_status = 2;

struct Dismissal {
  int status;
  std::string reason;
};

Dismissal watch_and_report(Switchboard& board, const HubSettings& settings,
                           const std::function<int(Result)>& report) {
  try {
    Ending ending = watch_job(board, settings);
    const Result& result = ending.result;
    if (ending.signal != 0) return {128 + ending.signal, result.notes.front()};
    const auto& problems = result.findings.empty() ? result.inconclusive : result.findings;
    std::string reason = problems.empty() ? "" : "stopping, because " + problems.front().summary;
    return {report(std::move(ending.result)), std::move(reason)};
  } catch (const std::exception& error) {
    return {bad_input_status, error.what()};
  }
}

[[noreturn]] void be_hub(Descriptor listener, const Launch& launch, const HubSettings& settings,
                         const std::function<int(Result)>& report) noexcept {
  // A launcher signals rank 0's whole process group. The hub hears of it from the ranks, and ends with them.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) static_cast<void>(std::signal(signal, SIG_IGN));
  raise_file_limit();
  Switchboard board{launch.world_size, launch.job, std::move(listener)};
  const Dismissal dismissal = watch_and_report(board, settings, report);
  static_cast<void>(std::fflush(nullptr));
  board.dismiss(dismissal.status, dismissal.reason, 5);
  _exit(0);
}

Descriptor reach_hub(const Launch& launch, double patience) {
  const auto deadline = seconds_from_now(patience);
  std::string problem;
  for (double pause = 0.01; Clock::now() < deadline; pause = std::min(pause * 2, 0.5)) {
    if (Descriptor socket = connect_to(launch.hub, problem); socket.is_open()) return socket;
    std::this_thread::sleep_until(seconds_from_now(pause));
  }
  tell_user(launch.rank, fmt::format("rank 0 could not be reached at {} within {:g} s: {}",
                                     to_string(launch.hub), patience, problem));
  return Descriptor{};
}

}  // namespace

double start_patience(const Job& job, const Options& options) {
  // Starting can take long on a shared file system, and --timeout is about calls.
  constexpr double least = 60;
  return options.timeout ? std::max(*options.timeout, least) : detail::default_timeout(job.backend);
}

int join(const Loop& loop, const Job& job, const Plan& plan, const Options& options, const Launch& launch,
         const std::function<int(Result)>& report) {
  detail::parameters_for(loop, job.parameters);
  const double patience = start_patience(job, options);
  static_cast<void>(std::fflush(nullptr));
  if (launch.rank == 0) {
    Descriptor listener = listen_at(launch.hub);
    const pid_t hub = fork();
    if (hub < 0) throw Unsupported{"cannot start the watchdog: " + std::generic_category().message(errno)};
    const auto explain_loss = [](int /*rank*/) {
      return "its process is gone: it was killed, or its machine was lost";
    };
    if (hub == 0) be_hub(std::move(listener), launch, {job, patience, options.records, explain_loss}, report);
  }
  static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
  Descriptor socket = reach_hub(launch, patience);
  return socket.is_open() ? be_rank(loop, job, plan, options, launch, Link{std::move(socket)}) : 1;
}

}  // namespace hangfuzz::real
