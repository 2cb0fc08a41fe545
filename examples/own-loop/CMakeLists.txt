cmake_minimum_required(VERSION 3.25)
project(own_loop LANGUAGES CXX)

# In a project of your own, take hangfuzz with FetchContent, or add your copy of it like this.
set(HANGFUZZ_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../.." CACHE PATH "A checkout of hangfuzz")
if(NOT TARGET hangfuzz::main)
  add_subdirectory("${HANGFUZZ_DIR}" hangfuzz EXCLUDE_FROM_ALL)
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
