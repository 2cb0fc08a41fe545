# libFuzzer targets for the parsers. It is a project of its own, since all of the code must be instrumented:
# test_fuzzers.py builds and runs them.
cmake_minimum_required(VERSION 3.25)
project(hangfuzz_fuzzers LANGUAGES CXX)

add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
                    -D_GLIBCXX_ASSERTIONS)
add_subdirectory(../../.. hangfuzz EXCLUDE_FROM_ALL)

foreach(name dumps result)
  add_executable(fuzz_${name} fuzz_${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE hangfuzz::reports)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer,address,undefined)
endforeach()
