// Not public: the variation points that belong to the machine and not to any loop.
#pragma once

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/trace/choice.hpp"

namespace hangfuzz::detail {

namespace points {

// The occurrence is the index of the rank's call, and the value is seconds.
inline constexpr Point slow_rank{
    .name = "rank.slow", .kind = "slow", .story = "rank {rank} is {value} s late for its call {occurrence}"};
inline constexpr Point late_clock{
    .name = "rank.late_clock",
    .kind = "slow",
    .story = "rank {rank} is {value} s late when it reads the clock (reading {occurrence})"};
// 0: in turn from rank 0. 1: in turn from the last rank. Above that, the seed of a random order.
inline constexpr Point run_order{.name = "schedule.order",
                                 .kind = "schedule",
                                 .scope = Scope::shared,
                                 .story = "the ranks run in another order (number {value})"};
inline constexpr Point pause{.name = "schedule.pause",
                             .kind = "schedule",
                             .story = "the other ranks get ahead of rank {rank} at this line"};
inline constexpr Point unbuffered{
    .name = "nccl.unbuffered",
    .kind = "nccl",
    .scope = Scope::shared,
    .story = "NCCL does not buffer small messages, so a sender waits for its receivers",
    .assumption = "NCCL promises no buffering, though it often gives it"};
inline constexpr Point serial_kernels{
    .name = "nccl.serial_kernels",
    .kind = "nccl",
    .scope = Scope::shared,
    .story = "each GPU runs its collectives one at a time, in the order of their launch",
    .assumption = "NCCL does not promise that two communicators make progress at once"};
inline constexpr Point new_algorithm{
    .name = "nccl.new_algorithm",
    .kind = "nccl",
    .scope = Scope::shared,
    .story =
        "NCCL takes another algorithm for a collective of a new kind or size, and holds the host to connect "
        "it",
    .assumption = "NCCL chooses its algorithms by the machine, and connects each when it is first used"};

}  // namespace points

// Call it before an access that ranks race on. The search may hold this rank back there.
inline void offer_pause(Driver& driver, const Site& site) { driver.race(site); }

// Call it before reading the clock. The search may make this rank late there.
void offer_delay(Driver& driver, const Site& site);

// An injected delay stays under a tenth of the smallest timeout, so that it never trips one by itself.
constexpr double longest_delay(double timeout) { return timeout * 0.095; }

}  // namespace hangfuzz::detail
