// Turns for the tests whose operands follow the data, the clock or the host.
//
// A turn changes what the comparison reads, and not the `if`, so a vote carries the changed outcome. It lasts
// for one visit, or up to eight so that a patience can run out. Of an array, the extreme element is turned.
// The time between readings on two adjacent lines is never turned, since no work lies between them.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "hangfuzz/fuzz/branches.hpp"

namespace hangfuzz::fuzz {

// The test's outcome at that visit, had its operands been these.
bool would_hold(const LoggedTest& test, const TestVisit& visit, std::array<double, 2> operands);

// Whether one operand of the test is another in `other` than in the plain run.
bool operand_moves(const Surveys& surveys, const TestLog& other, const std::string& key, std::size_t side);

// At most one for each test and outcome, of the tests with these keys.
std::vector<sim::PointVisits> turns_of_moving_tests(const Surveys& surveys,
                                                    const std::set<std::string>& keys);

}  // namespace hangfuzz::fuzz
