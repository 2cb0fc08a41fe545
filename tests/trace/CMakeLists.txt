hangfuzz_test(trace_test CORE formats_test.cpp rank_set_test.cpp
              LINKS hangfuzz::trace nlohmann_json::nlohmann_json GTest::gmock)
