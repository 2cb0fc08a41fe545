// Not public: the private view of the file system in which simulated C++ ranks run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hangfuzz::detail {

class RunFiles {
 public:
  // Since the run began.
  struct Counts {
    bool changed = false;
    std::uint64_t writes = 0;       // Files written, other than by appending.
    std::uint64_t checkpoints = 0;  // Those of them that the job had looked for, and so may resume from.
    std::uint64_t own_reads = 0;    // Files of the run's own that were opened for reading.
  };

  virtual ~RunFiles() = default;
  // Forgets all that earlier runs have changed.
  virtual void begin_run() = 0;
  [[nodiscard]] virtual Counts counts() const = 0;
  // The first thing that the run was refused although it would have worked on the real files.
  [[nodiscard]] virtual std::optional<std::string> unsupported() const = 0;
};

}  // namespace hangfuzz::detail
