#pragma once

#include <cstdint>

#include "hangfuzz/trace/site.hpp"
#include "hangfuzz/trace/vocabulary.hpp"

namespace hangfuzz {

inline constexpr int host_device = -1;
inline constexpr int no_rank = -1;
inline constexpr int no_group = -1;
// A count that cannot be compared as one number (uneven splits) or was not recorded. It agrees with any.
inline constexpr std::int64_t any_count = -1;
// The communicator that NCCL makes for the unbatched sends between two ranks.
inline constexpr std::int16_t pair_communicator = -1;

// What one rank asked for. Fields that mean nothing for the op keep their defaults.
struct Call {
  Op op = Op::absent;
  DType dtype = DType::u8;
  Reduction reduction = Reduction::none;
  // The list form of all_gather or reduce_scatter, where it is a broadcast or a reduce for each member.
  bool listed = false;
  std::int16_t communicator = 0;  // The group's communicators, numbered in the order this rank made them.
  int device = host_device;
  int group = no_group;  // An index into Trace::groups.
  int peer = no_rank;    // The root or the peer, as a global rank.
  int tag = 0;
  // Elements that one rank gives to or takes from one other: all_gather's input, scatter's output.
  std::int64_t count = 0;
  // From 1. A collective's place on its communicator; a send's or recv's place among those with that peer.
  std::uint64_t sequence = 0;
  Site site = Site::unknown();
};

}  // namespace hangfuzz
