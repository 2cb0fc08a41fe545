hangfuzz_test(scenarios_test catalogue_page_test.cpp catalogue_test.cpp incidents_test.cpp
              LINKS hangfuzz::fuzz hangfuzz::reports hangfuzz::scenarios GTest::gmock)
set_target_properties(scenarios_test PROPERTIES UNITY_BUILD ON)
