#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hangfuzz/sandbox/history.hpp"
#include "hangfuzz/sandbox/supervisor.hpp"

namespace hangfuzz::sandbox {

// Puts this process, a fork of the supervisor's with one thread, in the sandbox for good. Its network stays
// open. Failures are thrown as std::system_error.
class Guest {
 public:
  explicit Guest(const Supervisor& supervisor);

  // Forgets every change so far. After a run that named no file it costs one load from memory.
  void begin_run() const;
  [[nodiscard]] const Activity& activity() const { return *activity_; }
  // As Supervisor::unsupported.
  [[nodiscard]] std::optional<std::string> unsupported() const;

 private:
  std::string ask(std::string_view verb) const;  // NOLINT(modernize-use-nodiscard)

  std::string door_;
  const Activity* activity_;
};

}  // namespace hangfuzz::sandbox
