hangfuzz_test(reports_test CORE
  decisions_test.cpp dumps_test.cpp hints_test.cpp text_test.cpp timeline_test.cpp
  LINKS hangfuzz::reports hangfuzz::sim test_support)
