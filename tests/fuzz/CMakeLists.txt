hangfuzz_test(fuzz_test CORE bad_loops_test.cpp campaign_test.cpp files_test.cpp parts_test.cpp
  rejoining_test.cpp shared_state_test.cpp LINKS hangfuzz::fuzz GTest::gmock)
