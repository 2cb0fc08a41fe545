#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "hangfuzz/sandbox/library_files.hpp"

namespace hangfuzz::sandbox {

class Image;
struct Activity;

// This machine cannot keep a run from changing the user's files.
class Unavailable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Gives each run a private view of the file system, in which it may change anything, and keeps it
// from the network (see Perimeter).
//
// A process joins the current run by calling `hangfuzz._sandbox.enter()`, or as a Guest. From then on
// the kernel stops it, and its descendants, at every system call that names a file, and a thread of this
// object serves the call. That takes no privilege and no namespace, and covers code that bypasses
// libc. The processes must descend from this one, or we may not read their memory. Once the
// supervisor is gone, all those calls fail. It guards against accidents, not against an attacker.
//
// While a process that has entered imports libraries, it has a view of its own, and other processes' runs
// go on. What it keeps of that view is in every run's (see LibraryFiles).
class Supervisor {
 public:
  // Its runs find what another has kept, for as long as that one lives. Throws Unavailable.
  explicit Supervisor(KeptFiles earlier = {});
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // "NAME=value", by which `enter()` finds this supervisor.
  [[nodiscard]] std::string environment() const;
  // A path that is free for any use, and is removed with the sandbox.
  [[nodiscard]] std::string spare_path() const;
  [[nodiscard]] KeptFiles kept_files() const;
  // For a Guest, whose runs alone are counted.
  [[nodiscard]] const std::string& door() const;
  [[nodiscard]] const Activity& activity() const;
  // Forgets every change so far. The processes that are left join the new run.
  void begin_run();
  // The engine's virtual time, by which files are dated from here on.
  void set_time(double seconds);
  // The first thing that this run was refused although it would have worked outside the sandbox.
  [[nodiscard]] std::optional<std::string> unsupported() const;

  // The paths that a thread has written, other than by appending, or moved a file to, since the last call.
  [[nodiscard]] std::set<std::string> take_written(pid_t thread);
  // The paths of the regular files that the run has made or changed.
  [[nodiscard]] std::vector<std::string> own_files() const;

  // A copy of the run's changes: `earlier` itself if they are the same, and null if none can be made.
  [[nodiscard]] std::shared_ptr<const Image> image(const std::shared_ptr<const Image>& earlier) const;
  // Makes the run's files, which are as in `present`, as in `wanted`. Returns false if that failed.
  [[nodiscard]] bool restore(const Image& wanted, const Image& present);

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace hangfuzz::sandbox
