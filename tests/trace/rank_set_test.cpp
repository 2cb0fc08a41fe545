#include "hangfuzz/trace/rank_set.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace hangfuzz {
namespace {

TEST(RankSet, AgreesWithAPlainSet) {
  std::mt19937 random{1};
  for (int trial = 0; trial < 200; ++trial) {
    RankSet ranks;
    std::set<int> plain;
    for (int range = 0; range < 6; ++range) {
      const auto first = static_cast<int>(random() % 40);
      const int last = first + static_cast<int>(random() % 4);
      ranks.insert({first, last});
      for (int rank = first; rank <= last; ++rank) plain.insert(rank);
    }
    ASSERT_EQ(ranks.to_vector(), std::vector(plain.begin(), plain.end()));
    ASSERT_EQ(RankSet::parse(to_string(ranks)), ranks);
    for (int rank = 0; rank < 45; ++rank) ASSERT_EQ(ranks.contains(rank), plain.contains(rank));
  }
  EXPECT_EQ(to_string(RankSet::of(std::vector{7, 2, 0, 3, 1})), "0-3,7");
  for (const char* text : {"a", "3-1", "1,,2", "-1", "1.5", "99999999999"})
    EXPECT_FALSE(RankSet::parse(text)) << text;
}

}  // namespace
}  // namespace hangfuzz
