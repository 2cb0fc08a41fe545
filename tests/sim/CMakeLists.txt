hangfuzz_test(sim_test random_programs_test.cpp LINKS hangfuzz::sim test_support)
