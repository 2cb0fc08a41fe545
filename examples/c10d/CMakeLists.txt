# A stand-alone project: cmake -S examples/c10d -B build-c10d. hangfuzz's own build has its loops in
# hangfuzz-train.
cmake_minimum_required(VERSION 3.25)
project(hangfuzz_c10d_example LANGUAGES CXX)
add_subdirectory(../.. hangfuzz EXCLUDE_FROM_ALL)

add_executable(hangfuzz-c10d regression.cpp)
target_link_libraries(hangfuzz-c10d PRIVATE hangfuzz::torch hangfuzz::main)
