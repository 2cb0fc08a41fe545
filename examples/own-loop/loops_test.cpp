#include <hangfuzz/gtest.hpp>

TEST(Training, NeverHangs) { EXPECT_NO_FINDING("early-stopping-fixed"); }

TEST(Training, NeverHangsOnGlooEither) {
  EXPECT_NO_FINDING("early-stopping-fixed", .backend = hangfuzz::Backend::gloo, .ranks = {3, 8}, .runs = 200);
}
