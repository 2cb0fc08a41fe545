// One rank's Flight Recorder dump, in our vocabulary but not yet related to any other.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "hangfuzz/dumps/tree.hpp"
#include "hangfuzz/trace/record.hpp"

namespace hangfuzz::dumps {

inline constexpr int newest_major_version = 2;
inline constexpr int newest_minor_version = 10;

// How far PyTorch saw a call get.
enum class Seen : std::uint8_t {
  scheduled,
  started,
  retired,  // No longer watched: it finished, or it failed. Gloo up to PyTorch 2.14 says no more than this.
  completed,
};

// What an entry says beyond its Event.
struct Extra {
  Seen seen = Seen::scheduled;
  // The entry was written before the back end got the call, which may have raised, and is marked when
  // somebody looks. That is how PyTorch 2.16's hook records; the classic NCCL group and older Gloo record
  // themselves.
  bool recorded_first = false;
  bool batch_guessed = false;
  bool took_collectives_number = false;  // As a batch of sends and receives does in PyTorch 2.4.
  std::uint32_t batch = 0;               // From 1. Sends and receives that were launched together share it.
  const char* unknown_dtype = nullptr;   // Interned.
};

struct DumpGroup {
  std::string name{};
  std::string description{};
  Backend backend = Backend::nccl;
  const char* members = "";  // "[0, 1]", interned, since every dump repeats it. Empty if not recorded.
  double first_time = 0;     // When its oldest entry was made.
  double last_time = 0;      // The latest moment that any of its entries mentions.

  [[nodiscard]] bool is_world() const { return description == "default_pg"; }
};

struct Dump {
  std::string path{};
  int rank = no_rank;
  std::string version{};
  std::string recorder{};           // Empty if it has no entries.
  std::vector<DumpGroup> groups{};  // Those with entries.
  // The world's members. Where `world_is_certain` is false they may be a subgroup's, numbered from 0.
  const char* world = "";
  bool world_is_certain = false;
  // A call's group is an index into `groups`, its peer a rank within that group, and its time is since 1970.
  // Sends and receives have no sequence yet, and no event has its progress.
  std::vector<Event> events{};
  std::vector<Extra> extras{};
  std::set<std::string> unknown_ops{};
  std::set<std::string> unknown_dtypes{};
  bool unknown_op_pending = false;
  bool wrapped = false;    // Its oldest entries were overwritten.
  bool cut_short = false;  // Its newest entries are missing.
  bool has_stacks = false;
};

// Throws NotADump for other data, and BadInput for a dump that cannot be used.
Dump read_dump(const Tree& tree);

}  // namespace hangfuzz::dumps
