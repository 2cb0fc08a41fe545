hangfuzz_test(sim_test CORE random_programs_test.cpp ranks_test.cpp rules_test.cpp
  LINKS hangfuzz::sim test_support GTest::gmock)
