// NCCL connects two ranks when they first need it, and holds both hosts meanwhile.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <vector>

#include "hangfuzz/loop/membership.hpp"

namespace hangfuzz::sim {

// What one rank has connected on one communicator.
class FirstUses {
 public:
  // Those who must make their side of a call before its host goes on, by their places in its meeting.
  struct Awaited {
    bool all = false;
    std::vector<int> members{};
  };

  // True for nearly every call, and quick.
  [[nodiscard]] bool is_connected_for(const Call& call) const { return (kinds_ & kind_of(call)) != 0; }
  // Whether the call could be the first to use an algorithm, though an earlier one has connected another.
  [[nodiscard]] bool may_change_algorithm(const Call& call) const;
  // Notes a call of which is_connected_for is false.
  Awaited connect(const Call& call, const detail::Membership& member, bool changes_algorithm);

 private:
  // The peers, by global rank, of one direction.
  struct Peers {
    bool all = false;
    std::set<int> some{};

    [[nodiscard]] bool has(int rank) const { return all || some.contains(rank); }
  };
  struct Directions {
    Peers to{};
    Peers from{};
  };

  static constexpr std::uint16_t ring = 1U << 0U;
  static constexpr std::uint16_t every_direction = 1U << 1U;

  // A bit for each kind of call that is sure to use the same connections again; 0 if its peer decides.
  static std::uint16_t kind_of(const Call& call) {
    // NCCL chooses among ring, tree and others by the size of the message.
    const auto bytes = static_cast<std::size_t>(call.count) * size_of(call.dtype);
    const unsigned size =
        (bytes > std::size_t{64} << 10U ? 1U : 0U) + (bytes > std::size_t{4} << 20U ? 1U : 0U);
    switch (call.op) {
      case Op::all_reduce:
      case Op::barrier:
        return 1U << (2 + size);
      case Op::all_gather:
        return call.listed ? ring : 1U << (5 + size);
      case Op::reduce_scatter:
        return call.listed ? ring : 1U << (8 + size);
      case Op::broadcast:
      case Op::reduce:
        return ring;
      case Op::all_to_all:
        return every_direction;
      default:
        return 0;
    }
  }

  Awaited connect_directions(const Call& call, const detail::Membership& member);

  std::uint16_t kinds_ = 0;
  std::unique_ptr<Directions> directions_;
};

// Whether NCCL makes the call of sends and recvs, and not of a ring or a tree.
constexpr bool is_made_of_transfers(Op op) {
  return is_point_to_point(op) || op == Op::gather || op == Op::scatter || op == Op::all_to_all;
}

}  // namespace hangfuzz::sim
