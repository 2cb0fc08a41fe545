hangfuzz_test(sim_test CORE call_window_test.cpp first_use_test.cpp long_jobs_test.cpp random_programs_test.cpp
  ranks_test.cpp rules_test.cpp streams_test.cpp LINKS hangfuzz::sim test_support GTest::gmock)
