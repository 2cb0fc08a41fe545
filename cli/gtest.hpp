// Public: one-line GoogleTest assertions that fuzzing a loop finds nothing. The loop is a registered name or
// a function of Rank&; after it come any fields of CheckOptions. A failure shows the report.
//
//   EXPECT_NO_FINDING("my-loop");
//   EXPECT_NO_FINDING(train, .ranks = {2, 8}, .runs = 5000);
#pragma once

#include <gtest/gtest.h>

#include "hangfuzz/cli/check.hpp"

namespace hangfuzz {

// For a lambda with commas in it, which a macro would split: EXPECT_TRUE(hangfuzz::has_no_finding(...)).
template <class NameOrFunction>
::testing::AssertionResult has_no_finding(const NameOrFunction& loop, const CheckOptions& options = {}) {
  if (const auto report = detail::check(loop, options))
    return ::testing::AssertionFailure() << "\n" << *report;
  return ::testing::AssertionSuccess();
}

}  // namespace hangfuzz

#define EXPECT_NO_FINDING(loop, ...) \
  EXPECT_TRUE(::hangfuzz::has_no_finding(loop, ::hangfuzz::CheckOptions{__VA_ARGS__}))
#define ASSERT_NO_FINDING(loop, ...) \
  ASSERT_TRUE(::hangfuzz::has_no_finding(loop, ::hangfuzz::CheckOptions{__VA_ARGS__}))
