hangfuzz_test(blocks_test CORE data_test.cpp data_parallel_test.cpp model_parallel_test.cpp
              LINKS hangfuzz::sim GTest::gmock)
set_target_properties(blocks_test PROPERTIES UNITY_BUILD ON)

hangfuzz_test(namesakes_test namesakes_test.cpp LINKS hangfuzz::fuzz hangfuzz::script GTest::gmock)
