// Reads a rank's place from the launcher that started this process.
#pragma once

#include <cstdlib>
#include <functional>
#include <optional>
#include <string>

#include "hangfuzz/real/socket.hpp"
#include "hangfuzz/trace/result.hpp"

namespace hangfuzz::real {

struct Launch {
  std::string launcher{};  // "torchrun", "mpirun" or "srun".
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_size = 0;  // 0 if the launcher does not say. The hub then counts the ranks on each machine.
  std::string job{};   // Keeps two jobs apart.
  Endpoint hub{};
};

using Environment = std::function<const char*(const char*)>;

// These are empty if no launcher started this process, and throw BadInput, naming the variable at fault.
// Without the hub, for processes that need not talk to each other.
std::optional<Launch> find_place(const Environment& environment = std::getenv);
// This task's place in a Slurm job array.
std::optional<Shard> find_array_task(const Environment& environment = std::getenv);
std::optional<Launch> find_launch(const Environment& environment = std::getenv);

}  // namespace hangfuzz::real
