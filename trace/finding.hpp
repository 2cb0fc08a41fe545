#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/trace/choice.hpp"
#include "hangfuzz/trace/rank_set.hpp"
#include "hangfuzz/trace/record.hpp"

namespace hangfuzz {

// Ranks that do the same thing at the same line. Fields of `call` in which they differ hold their defaults.
struct RankCall {
  RankSet ranks{};
  Call call{};
  std::string group{};  // The group's name; empty if there is none, or several.
  bool connecting = false;
};

// An edge of the wait-for graph: `waiting` cannot go on until `awaited` do.
struct Wait {
  RankCall waiting{};
  RankSet awaited{};
};

// Ranks that got the same outcome from the same operands, at a test that sent the ranks different ways.
struct Decision {
  RankSet ranks{};
  Site site = Site::unknown();
  bool outcome = false;    // Of one comparison or truth test in the line, not of the whole `if`.
  std::string operands{};  // Such as "val_loss is 0.52, best is 0.49". May be empty.
  std::string visit{};     // Tells a rank which visit to which test this is, for --pdb.
};

// A risk that no run can prove. It leaves the verdict alone.
struct Warning {
  std::string summary{};
  Site site = Site::unknown();
  std::string key{};  // What a project's `accept` takes. The reports fill it in.
};

enum class ShortLoops : std::uint8_t { none, without_calls, with_calls };

struct Finding {
  Verdict kind = Verdict::hang;  // Verdict::inconclusive for a run that could not be judged.
  Backend backend = Backend::nccl;
  int world_size = 0;
  std::uint64_t first_run = 0;  // From 1; 0 if a saved case showed it.
  std::string summary{};        // One sentence that stands alone.
  std::string detail{};         // A crash's traceback, or other text to be shown as it is.
  std::vector<AppliedChoice> choices{};
  // The sides of the test that guards the differing calls, then perhaps those of an earlier test at which the
  // ranks first parted. Set only if a control run, with all ranks taking one outcome, had no such finding.
  std::vector<Decision> decided{};
  std::vector<RankCall> agreed{};  // The last calls before the cause that all its ranks made alike.
  // Set when the calls in `cause` were paired only because the ranks had already slipped out of step, at
  // these calls, which were paired with each other and could not be told apart.
  std::vector<RankCall> slip{};
  std::vector<RankCall> cause{};  // The sides of the first disagreement.
  std::vector<RankCall> stuck{};  // Where the hosts end up.
  std::vector<Wait> waits{};      // A chain that ends in a cycle, or at a rank that never comes.
  std::vector<std::string> notes{};
  std::string hint{};
  std::string case_path{};
  std::string key{};               // What a project's `accept` takes. The reports fill it in.
  bool after_short_epoch = false;  // It may come of cutting, and a whole run has yet to show it.
  ShortLoops short_loops =
      ShortLoops::none;                  // The inner loops that were cut, until it is tried with them whole.
  std::shared_ptr<const Trace> trace{};  // May be null.
};

// What makes two findings the same: the kind, the ops and lines of the cause, and a crash's error. Ranks,
// steps and choices play no part.
struct Identity {
  Verdict kind = Verdict::ok;
  std::vector<std::string> sides{};  // Sorted and distinct.
  std::string error{};               // See error_identity.

  auto operator<=>(const Identity&) const = default;
  // Whether `other` is this finding again, perhaps with more sides that further faults have added.
  [[nodiscard]] bool explains(const Identity& other) const;
};

Identity identity_of(const Finding& finding);

// What tells errors at one line apart: the library function that raised, and the words of the message, less
// the numbers, addresses and paths that change from run to run.
std::string error_identity(std::string_view message, const Site& site);
std::string error_identity(const Finding& crash);

}  // namespace hangfuzz
