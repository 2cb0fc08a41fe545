#include "hangfuzz/real/rank_process.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "hangfuzz/real/module.hpp"
#include "hangfuzz/real/real_driver.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::real {
namespace {

using Kind = Message::Kind;

std::string machine_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// The hub holds every rank's window at once.
std::size_t window_for(int world_size) { return std::clamp((1 << 19) / world_size, 64, 2048); }

template <class Action>
void report_errors(Watchdog& watchdog, Action action) {
  try {
    action();
  } catch (const BadInput& error) {
    watchdog.fail(Trouble::bad_input, error.what());
  } catch (const Unsupported& error) {
    watchdog.fail(Trouble::unsupported, error.what());
  } catch (const TransportError& error) {
    watchdog.fail(Trouble::transport, error.what());
  } catch (const RankError& error) {
    watchdog.crash(error.what(), error.site);
  } catch (const std::exception& error) {
    watchdog.crash(error.what(), Site::unknown());
  } catch (...) {
    watchdog.crash("an exception that is not a std::exception", Site::unknown());
  }
}

}  // namespace

int be_rank(const Loop& loop, const Job& job, const Plan& plan, const Options& options, const Launch& launch,
            Link link) {
  link.send({Kind::hello,
             {protocol_version, launch.job, std::to_string(launch.rank), std::to_string(launch.world_size),
              machine_name()}});
  // The hub answers within its own patience, since it then says who is missing.
  const auto start = link.await(1U << 20U, seconds_from_now(2 * start_patience(job, options)));
  if (start && start->kind == Kind::stop && start->fields.size() == 2) {
    if (!start->fields[1].empty()) tell_user(launch.rank, start->fields[1]);
    return static_cast<int>(start->number(0).value_or(1));
  }
  if (!start || start->kind != Kind::start || start->fields.size() != 3) {
    tell_user(launch.rank,
              "rank 0 did not start the job, or something else listens at " + to_string(launch.hub));
    return 1;
  }

  const bool placed = launch.local_size > 0;
  const detail::Placement placement{
      .rank = launch.rank,
      .world_size = launch.world_size,
      .local_rank = placed ? launch.local_rank : static_cast<int>(start->number(0).value_or(0)),
      .local_size = placed ? launch.local_size : static_cast<int>(start->number(1).value_or(1)),
      .backend = job.backend};
  std::unique_ptr<Transport> transport;
  Recorder recorder{window_for(launch.world_size)};
  Watchdog watchdog{launch.rank, std::move(link), recorder};
  Injector injector{placement, plan.choices, options.time_scale, recorder};
  std::optional<RealDriver> driver;  // Its communicators stay until the end, so no peer sees this rank go.
  report_errors(watchdog, [&] {
    const TransportSetup setup{.placement = placement,
                               .store = &watchdog,
                               .address = start->fields[2],
                               .own_launcher = launch.launcher.empty(),
                               .share_gpus = options.share_gpus};
    transport.reset(load_module(job.backend, options.module)(setup));
    watchdog.watch(*transport);
    driver.emplace(placement, RealDriver::Parts{*transport, recorder, watchdog, injector}, options.timeout);
    injector.before_start();
    detail::run_rank(loop, *driver, detail::parameters_for(loop, job.parameters));
  });
  watchdog.finish();

  // Nothing watches the libraries' teardown, and the work is done, so it gets a minute.
  alarm(60);
  transport->close();
  driver.reset();
  alarm(0);
  return 0;
}

}  // namespace hangfuzz::real
