// A trace's calls, gathered with those that they pair with.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "hangfuzz/trace/finding.hpp"
#include "hangfuzz/trace/matching.hpp"
#include "hangfuzz/trace/record.hpp"

namespace hangfuzz {

struct Caller {
  int rank;
  const Event* event;
};

// It points into the trace, which must outlive it.
class Pairings {
 public:
  using Table = std::map<PairingKey, std::vector<Caller>>;

  explicit Pairings(const Trace& trace);

  [[nodiscard]] const Trace& trace() const { return *trace_; }
  // Each list of callers is by rising rank.
  [[nodiscard]] const Table& calls() const { return calls_; }
  // Those who made the same call as this one; while it is connecting, those who wait to connect with it.
  [[nodiscard]] const std::vector<Caller>& companions(const Caller& caller) const;
  // Null if the rank's record no longer holds that call.
  [[nodiscard]] const Event* find(int rank, std::uint64_t index) const;

 private:
  const Trace* trace_;
  Table calls_;
  Table connections_;
};

// Folds ranks that stand at the same op and line into sides.
class Sides {
 public:
  enum class Detail : std::uint8_t {
    arguments,  // Calls that differ in group, count, dtype, root or reduction stay apart.
    lines,
  };

  Sides(const Trace& trace, Detail detail) : trace_(&trace), detail_(detail) {}

  void add(int rank, const Call& call, bool connecting = false);
  void add(const Caller& caller);
  // By their lowest rank.
  [[nodiscard]] std::vector<RankCall> take() &&;

 private:
  using Key = std::tuple<Op, std::uint32_t, std::string_view, std::string_view, bool, bool, int, int,
                         std::int64_t, DType, Reduction, int>;

  const Trace* trace_;
  Detail detail_;
  std::map<Key, RankCall> sides_;
};

std::vector<RankCall> sides_of(const Trace& trace, std::span<const Caller> callers);

}  // namespace hangfuzz
