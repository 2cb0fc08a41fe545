hangfuzz_test(blocks_test CORE data_test.cpp data_parallel_test.cpp model_parallel_test.cpp
              LINKS hangfuzz::sim GTest::gmock)
set_target_properties(blocks_test PROPERTIES UNITY_BUILD ON)
