hangfuzz_folder(real
  hub.cpp injector.cpp join.cpp launcher.cpp link.cpp module.cpp rank_process.cpp rank_report.cpp
  real_driver.cpp recorder.cpp run.cpp signals.cpp socket.cpp switchboard.cpp verdict.cpp watchdog.cpp
  USES trace loop LINKS fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_link_directories(hangfuzz_real INTERFACE "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/lib>")

# hangfuzz_module(NAME SOURCES...): a back end that the program loads on demand. It exports one function.
function(hangfuzz_module name)
  add_library(${name} MODULE ${ARGN})
  hangfuzz_own_code(${name})
  target_link_libraries(${name} PRIVATE hangfuzz::real Threads::Threads)
  target_link_options(${name} PRIVATE "LINKER:--exclude-libs,ALL")
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden
                                           LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endfunction()

if(TARGET hangfuzz_libtorch_gloo)
  hangfuzz_module(hangfuzz_gloo gloo/transport.cpp)
  target_link_libraries(hangfuzz_gloo PRIVATE hangfuzz_libtorch_gloo)
endif()

if(TARGET hangfuzz_libnccl)
  # Objects, so that the tests link the very same code against their double.
  add_library(hangfuzz_nccl_objects OBJECT nccl/cuda.cpp nccl/library.cpp nccl/transport.cpp)
  hangfuzz_own_code(hangfuzz_nccl_objects)
  target_link_libraries(hangfuzz_nccl_objects PUBLIC hangfuzz::real hangfuzz_nccl_headers)
  set_target_properties(hangfuzz_nccl_objects PROPERTIES CXX_VISIBILITY_PRESET hidden)

  hangfuzz_module(hangfuzz_nccl)
  target_link_libraries(hangfuzz_nccl PRIVATE hangfuzz_nccl_objects hangfuzz_libnccl)
  if(NOT HANGFUZZ_SANITIZE)
    target_link_options(hangfuzz_nccl PRIVATE "LINKER:--no-undefined")
  endif()
endif()
