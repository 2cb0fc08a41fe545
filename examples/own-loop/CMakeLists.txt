cmake_minimum_required(VERSION 3.25)
project(own_loop LANGUAGES CXX)

# An installed hangfuzz, or else the checkout that this example is in. docs/installing.md shows FetchContent.
if(NOT TARGET hangfuzz::main)
  find_package(hangfuzz 0.1 QUIET COMPONENTS main gtest)
endif()
if(NOT TARGET hangfuzz::main)
  add_subdirectory(../.. hangfuzz EXCLUDE_FROM_ALL)
endif()

# An OBJECT library, because the linker would drop loops that nothing refers to from a static one.
add_library(own_loops OBJECT loops.cpp)
target_link_libraries(own_loops PUBLIC hangfuzz::loop)

# The whole command line, for these loops: `own-loop fuzz early-stopping`, `own-loop suite`.
add_executable(own-loop)
target_link_libraries(own-loop PRIVATE own_loops hangfuzz::main)

find_package(GTest REQUIRED)
add_executable(own_loop_test loops_test.cpp)
target_link_libraries(own_loop_test PRIVATE own_loops hangfuzz::gtest GTest::gtest_main)

enable_testing()
add_test(NAME own_loop.suite COMMAND own-loop suite)
add_test(NAME own_loop.gtest COMMAND own_loop_test)
