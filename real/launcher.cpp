#include "hangfuzz/real/launcher.hpp"

#include <fmt/core.h>

#include <array>
#include <climits>

#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/hash.hpp"
#include "hangfuzz/trace/limits.hpp"
#include "hangfuzz/trace/number.hpp"

namespace hangfuzz::real {
namespace {

// The variables that a launcher sets. "" stands for one that it lacks.
struct Convention {
  const char* launcher;
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* local_size;
  std::array<const char*, 2> job;
};

// Innermost first: srun often starts torchrun, and mpirun starts its daemons with srun. A batch script has
// SLURM_PROCID too, but is no step.
constexpr std::array conventions{
    Convention{"torchrun",
               "RANK",
               "WORLD_SIZE",
               "LOCAL_RANK",
               "LOCAL_WORLD_SIZE",
               {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}},
    Convention{"mpirun",
               "OMPI_COMM_WORLD_RANK",
               "OMPI_COMM_WORLD_SIZE",
               "OMPI_COMM_WORLD_LOCAL_RANK",
               "OMPI_COMM_WORLD_LOCAL_SIZE",
               {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
    Convention{"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", {"", ""}},
    Convention{"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", "", {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};

class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(&environment) {}

  [[nodiscard]] std::string text(const char* name) const {
    const char* value = *name == '\0' ? nullptr : (*environment_)(name);
    return value == nullptr ? "" : value;
  }
  [[nodiscard]] bool has(const char* name) const { return !text(name).empty(); }
  [[nodiscard]] int number(const char* name, int least, int most) const {
    const auto value = parse_number<std::int64_t>(text(name));
    if (!value || *value < least || *value > most) {
      throw BadInput{
          fmt::format("{} must be a number from {} to {}, not '{}'", name, least, most, text(name))};
    }
    return static_cast<int>(*value);
  }

 private:
  const Environment* environment_;
};

// "gpu[07-09,12]-ib,login" gives "gpu07-ib".
std::string first_host(std::string_view list) {
  std::string host;
  while (!list.empty() && list.front() != ',') {
    if (list.front() == '[') {
      host += list.substr(1, list.find_first_of("-,]") - 1);
      list.remove_prefix(std::min(list.find(']'), list.size() - 1));
    } else {
      host += list.front();
    }
    list.remove_prefix(1);
  }
  return host;
}

int port_of(const Variables& variables, const Launch& launch) {
  constexpr int last_port = 65535;
  if (variables.has("HANGFUZZ_PORT")) return variables.number("HANGFUZZ_PORT", 1, last_port);
  // Below the range from which Linux picks the ports of outgoing connections.
  if (!variables.has("MASTER_PORT")) return 20000 + static_cast<int>(hash_text(launch.job) % 9000);
  // torchrun's own store is at MASTER_PORT. Linux gives outgoing connections even ports, and that store an
  // odd one if it chose freely, so the next but one is the likeliest to be free.
  const int taken = variables.has("TORCHELASTIC_RUN_ID") ? 2 : 0;
  return variables.number("MASTER_PORT", 1, last_port - taken) + taken;
}

Endpoint hub_of(const Variables& variables, const Launch& launch) {
  const bool slurm = launch.launcher == "srun";
  if (launch.local_size == launch.world_size || launch.world_size == 1 ||
      (slurm && variables.text("SLURM_STEP_NUM_NODES") == "1")) {
    return {.local_name = fmt::format(
                "hangfuzz-{:016x}",
                hash_text(launch.job + variables.text("MASTER_PORT") + variables.text("HANGFUZZ_PORT")))};
  }
  std::string host = variables.text("MASTER_ADDR");
  if (host.empty() && slurm) host = first_host(variables.text("SLURM_STEP_NODELIST"));
  if (host.empty()) {
    throw BadInput{fmt::format(
        "{} started ranks on several machines: set MASTER_ADDR to rank 0's on all of them", launch.launcher)};
  }
  return {.host = host, .port = port_of(variables, launch)};
}

}  // namespace

std::optional<Launch> find_place(const Environment& environment) {
  const Variables variables{environment};
  for (const Convention& names : conventions) {
    if (!variables.has(names.rank) || !variables.has(names.world_size)) continue;
    // srun sets MPICH's variables too, and says more in its own.
    if (std::string_view{names.rank} == "PMI_RANK" && !variables.has(names.local_size)) continue;
    Launch launch{.launcher = names.launcher,
                  .world_size = variables.number(names.world_size, 1, limits::ranks),
                  .job = variables.text(names.job[0]) + "." + variables.text(names.job[1])};
    launch.rank = variables.number(names.rank, 0, launch.world_size - 1);
    if (variables.has(names.local_rank) && variables.has(names.local_size)) {
      launch.local_size = variables.number(names.local_size, 1, launch.world_size);
      launch.local_rank = variables.number(names.local_rank, 0, launch.local_size - 1);
    }
    return launch;
  }
  return std::nullopt;
}

std::optional<Shard> find_array_task(const Environment& environment) {
  const Variables variables{environment};
  if (!variables.has("SLURM_ARRAY_TASK_ID")) return std::nullopt;
  const auto number = [&](const char* name, int least) { return variables.number(name, least, INT_MAX); };
  const int count = variables.number("SLURM_ARRAY_TASK_COUNT", 1, limits::ranks);
  const int first = number("SLURM_ARRAY_TASK_MIN", 0);
  const int last = number("SLURM_ARRAY_TASK_MAX", first);
  const int step = variables.has("SLURM_ARRAY_TASK_STEP") ? number("SLURM_ARRAY_TASK_STEP", 1) : 1;
  if ((last - first) / step != count - 1)
    throw BadInput{"the job array's indices are not evenly spaced, so give --shard I/N"};
  const int index = (variables.number("SLURM_ARRAY_TASK_ID", first, last) - first) / step;
  return Shard{static_cast<std::uint64_t>(index), static_cast<std::uint64_t>(count)};
}

std::optional<Launch> find_launch(const Environment& environment) {
  std::optional<Launch> launch = find_place(environment);
  if (!launch) return std::nullopt;
  const Variables variables{environment};
  launch->hub = hub_of(variables, *launch);
  // Each machine's torchrun counts restarts by itself, so its variables differ between machines.
  if (launch->launcher == "torchrun" && !launch->hub.host.empty())
    launch->job = variables.text("TORCHELASTIC_RUN_ID");
  return launch;
}

}  // namespace hangfuzz::real
