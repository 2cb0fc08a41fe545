# A stand-alone project: cmake -S examples/libtorch -B build-train. hangfuzz's own build includes it too.
cmake_minimum_required(VERSION 3.25)
if(NOT TARGET hangfuzz::main)
  project(hangfuzz_libtorch_example LANGUAGES CXX)
  add_subdirectory(../.. hangfuzz)
endif()

add_library(train_loop OBJECT five_bugs.cpp train.cpp)
target_link_libraries(train_loop PUBLIC hangfuzz::torch)

add_executable(hangfuzz-train)
target_link_libraries(hangfuzz-train PRIVATE train_loop hangfuzz::main)
