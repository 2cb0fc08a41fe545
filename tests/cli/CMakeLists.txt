hangfuzz_test(assertion_test assertion_test.cpp LINKS hangfuzz::gtest)

# Here it is built against this tree. tests/install builds it as the stand-alone project that it is.
add_subdirectory("${PROJECT_SOURCE_DIR}/examples/own-loop" own-loop)
