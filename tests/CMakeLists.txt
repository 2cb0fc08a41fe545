find_package(GTest REQUIRED)
include(GoogleTest)

add_custom_target(core_tests)

# hangfuzz_test(NAME [CORE] SOURCES... LINKS libraries...). CORE tests also run under the sanitizers. Tests in
# suites named Long* run in `make test-long` only.
function(hangfuzz_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "CORE" "" "LINKS")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  hangfuzz_own_code(${name})
  # Optimising GoogleTest's macros takes far longer than running them. What they test is optimised.
  target_compile_options(${name} PRIVATE -O0)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_compile_definitions(${name} PRIVATE HANGFUZZ_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE ${arg_LINKS} GTest::gtest_main)
  set(label other)
  if(arg_CORE)
    set(label core)
    add_dependencies(core_tests ${name})
  endif()
  gtest_discover_tests(${name} TEST_FILTER "-Long*" DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
                       PROPERTIES TIMEOUT 600 LABELS ${label})
  add_test(NAME ${name}.long COMMAND ${name} "--gtest_filter=Long*")
  set_tests_properties(${name}.long PROPERTIES LABELS long TIMEOUT 7200)
endfunction()

add_library(test_support STATIC support/random_program.cpp)
hangfuzz_own_code(test_support)
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC hangfuzz::loop)

add_subdirectory(trace)
add_subdirectory(sim)
add_subdirectory(fuzz)
add_subdirectory(cli)
add_subdirectory(docs)
add_subdirectory(sandbox)
add_subdirectory(loop/blocks)
add_subdirectory(real)
add_subdirectory(reports)
add_subdirectory(scenarios)
add_subdirectory(reference)
