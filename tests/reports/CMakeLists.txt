hangfuzz_test(reports_test CORE
  dumps_test.cpp hints_test.cpp text_test.cpp timeline_test.cpp
  LINKS hangfuzz::reports hangfuzz::sim test_support)
