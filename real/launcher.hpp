// Reads a rank's place from the launcher that started this process.
#pragma once

#include <cstdlib>
#include <functional>
#include <optional>
#include <string>

#include "hangfuzz/real/socket.hpp"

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

// Empty if no launcher started this process. Throws BadInput, naming the variable at fault.
std::optional<Launch> find_launch(const Environment& environment = std::getenv);

}  // namespace hangfuzz::real
