# What `make gpu-check` builds, on a machine that has a compiler, NCCL and perhaps torch, but nothing else.
# The bundle brings two libraries of headers and the simulator's predictions, so no simulator is built.
cmake_minimum_required(VERSION 3.25)
project(hangfuzz_gpu_check LANGUAGES CXX)

# The folders' own build files take this for the top of the checkout.
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../..")
string(REGEX REPLACE "/$" "" PROJECT_SOURCE_DIR "${PROJECT_SOURCE_DIR}")
set(HANGFUZZ_BUNDLE "${PROJECT_SOURCE_DIR}/build-gpu-bundle" CACHE PATH "What `make gpu-bundle` made")
if(NOT EXISTS "${HANGFUZZ_BUNDLE}/predictions.json")
  message(FATAL_ERROR "There is no ${HANGFUZZ_BUNDLE}: run `make gpu-bundle` where there is a network, and bring it")
endif()

find_package(Threads REQUIRED)
foreach(library fmt nlohmann_json)
  add_library(${library}::${library} INTERFACE IMPORTED)
  target_include_directories(${library}::${library} INTERFACE "${HANGFUZZ_BUNDLE}/include")
endforeach()
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

include("${PROJECT_SOURCE_DIR}/cmake/Folders.cmake")
include("${PROJECT_SOURCE_DIR}/cmake/RealLibraries.cmake")
if(NOT TARGET hangfuzz_libnccl)
  message(FATAL_ERROR "NCCL is needed: set NCCL_ROOT, or put a python3 that has torch on the PATH")
endif()
foreach(folder trace loop real scenarios)
  add_subdirectory("${PROJECT_SOURCE_DIR}/${folder}" ${folder} EXCLUDE_FROM_ALL)
endforeach()

add_library(checks STATIC ../real/operations.cpp ../real/prediction.cpp)
hangfuzz_own_code(checks)
target_include_directories(checks PUBLIC ..)
target_link_libraries(checks PUBLIC hangfuzz::real PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

add_executable(gpu_check check.cpp)
hangfuzz_own_code(gpu_check)
target_link_libraries(gpu_check PRIVATE checks hangfuzz::scenarios)
add_dependencies(gpu_check hangfuzz_nccl)

if(TARGET hangfuzz_libtorch)
  add_subdirectory("${PROJECT_SOURCE_DIR}/loop/torch" torch)
  target_sources(gpu_check PRIVATE "${PROJECT_SOURCE_DIR}/examples/libtorch/train.cpp")
  target_link_libraries(gpu_check PRIVATE hangfuzz::torch)
endif()
