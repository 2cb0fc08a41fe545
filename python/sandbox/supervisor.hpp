#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

namespace hangfuzz::sandbox {

// This machine cannot keep a run from changing the user's files.
class Unavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Gives each run a private view of the file system, in which it may change anything.
//
// A process joins the current run by calling `hangfuzz._sandbox.enter()`. From then on the kernel
// stops it, and its descendants, at every system call that names a file, and a thread of this
// object serves the call. That takes no privilege and no namespace, and covers code that bypasses
// libc. The processes must descend from this one, or we may not read their memory. Once the
// supervisor is gone, all those calls fail. It guards against accidents, not against an attacker.
class Supervisor {
 public:
  Supervisor();  // Throws Unavailable.
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // "NAME=value", by which `enter()` finds this supervisor.
  [[nodiscard]] std::string environment() const;
  // Forgets every change so far, and cuts off the processes that made them.
  void begin_run();
  // The first thing that this run was refused although it would have worked outside the sandbox.
  [[nodiscard]] std::optional<std::string> unsupported() const;

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace hangfuzz::sandbox
