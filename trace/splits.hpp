#pragma once

#include <cstddef>
#include <cstdint>

#include "hangfuzz/trace/call.hpp"

namespace hangfuzz {

// Invariant: in an all_to_all, each member expects from another what that one sends it. If two do not, their
// calls get those numbers as counts, so that the diagnosis shows them, and it returns false.
// The functions take members' indices: sent(from, to), expected(to, from) and call_of(member).
template <class Sent, class Expected, class CallOf>
bool splits_agree(std::size_t members, Sent sent, Expected expected, CallOf call_of) {
  for (std::size_t from = 0; from < members; ++from) {
    for (std::size_t to = 0; to < members; ++to) {
      const std::int64_t given = sent(from, to);
      const std::int64_t wanted = expected(to, from);
      if (given == wanted) continue;
      // A rank at odds with itself is shown against the next.
      call_of(from).count = given;
      call_of(from == to ? (to + 1) % members : to).count = wanted;
      return false;
    }
  }
  return true;
}

}  // namespace hangfuzz
