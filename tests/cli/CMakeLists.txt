hangfuzz_test(cli_test assertion_test.cpp project_test.cpp LINKS hangfuzz::gtest GTest::gmock)

# Here it is built against this tree. tests/install builds it as the stand-alone project that it is.
add_subdirectory("${PROJECT_SOURCE_DIR}/examples/own-loop" own-loop)
