// Not a bug: the smallest loop there is, for benchmarks.
#include <hangfuzz/hangfuzz.hpp>

namespace hangfuzz::scenarios::all_reduce_loop {

HANGFUZZ_LOOP("all-reduce-loop", .about = "all-reduces of one float, each read by the host", .runs = 100,
              .parameters = {{"steps", "100"}})
(Rank& rank) {
  const Buffer value = rank.buffer({static_cast<double>(rank.id())});
  const auto highest = static_cast<float>(rank.world_size() - 1);
  for (std::int64_t left = rank.parameter("steps"); left > 0; --left) {
    rank.world().all_reduce(value, Reduction::max);
    if (value.item<float>() != highest) throw RankError{"the all-reduce gave a wrong value", {}};
  }
}

}  // namespace hangfuzz::scenarios::all_reduce_loop
