set(backends "")
set(sources launcher_test.cpp)
set(double_module "")

if(TARGET hangfuzz_nccl)
  add_library(gpu_double OBJECT double/cuda_double.cpp double/kernel.cpp double/machine.cpp double/nccl_double.cpp
                                double/nccl_version.cpp)
  hangfuzz_own_code(gpu_double)
  target_link_libraries(gpu_double PUBLIC hangfuzz::loop hangfuzz_nccl_headers Threads::Threads)
  set_target_properties(gpu_double PROPERTIES CXX_VISIBILITY_PRESET hidden)

  # The back end's own objects on the double. HANGFUZZ_MODULE_PATH=build/lib/double makes any program use it.
  hangfuzz_module(nccl_on_double)
  target_link_libraries(nccl_on_double PRIVATE hangfuzz_nccl_objects gpu_double ${CMAKE_DL_LIBS})
  target_link_options(nccl_on_double PRIVATE "LINKER:-Bsymbolic")  # Even if the real libraries are loaded too.
  set_target_properties(nccl_on_double PROPERTIES OUTPUT_NAME hangfuzz_nccl
                                                  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/double")
  set(double_module "$<TARGET_FILE:nccl_on_double>")
  list(APPEND backends Backend::nccl)
  list(APPEND sources double_test.cpp nccl_test.cpp)
endif()
if(TARGET hangfuzz_gloo)
  list(APPEND backends Backend::gloo)
endif()
if(backends)
  list(APPEND sources operations.cpp random_programs_test.cpp scenarios_test.cpp watchdog_test.cpp)
endif()
list(JOIN backends "," backends)

add_library(real_support STATIC forecast.cpp prediction.cpp)
hangfuzz_own_code(real_support)
target_link_libraries(real_support PUBLIC hangfuzz::fuzz hangfuzz::real hangfuzz::sim test_support
                                   PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(real_support PRIVATE HANGFUZZ_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_definitions(real_support INTERFACE "HANGFUZZ_BUILT_BACKENDS=${backends}"
                                                  "HANGFUZZ_DOUBLE_MODULE=\"${double_module}\"")

hangfuzz_test(real_test ${sources} LINKS real_support hangfuzz::scenarios GTest::gmock)
if(TARGET hangfuzz_nccl)
  target_link_libraries(real_test PRIVATE gpu_double)
  add_dependencies(real_test hangfuzz_nccl nccl_on_double)
endif()
if(TARGET hangfuzz_gloo)
  add_dependencies(real_test hangfuzz_gloo)
endif()

if(TARGET hangfuzz::torch)
  hangfuzz_test(torch_test c10d_test.cpp torch_test.cpp LINKS hangfuzz::torch hangfuzz::sim GTest::gmock)
endif()

# For `make gpu-bundle`. The check itself is a project of its own, in tests/gpu_check.
add_executable(gpu_predict ../gpu_check/predict.cpp)
hangfuzz_own_code(gpu_predict)
target_link_libraries(gpu_predict PRIVATE real_support hangfuzz::scenarios)

if(TARGET hangfuzz-train)
  find_path(fmt_headers fmt/core.h NO_CACHE)
  find_path(json_headers nlohmann/json.hpp NO_CACHE)
  set(bundle "${PROJECT_SOURCE_DIR}/build-gpu-bundle")
  add_custom_target(gpu_bundle VERBATIM USES_TERMINAL
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${bundle}"
    COMMAND "${CMAKE_COMMAND}" -E copy_directory "${fmt_headers}/fmt" "${bundle}/include/fmt"
    COMMAND "${CMAKE_COMMAND}" -E copy_directory "${json_headers}/nlohmann" "${bundle}/include/nlohmann"
    COMMAND hangfuzz-train run --no-sandbox -n 2 --set "out=${bundle}/train" train
    COMMAND gpu_predict "${bundle}/predictions.json")
  add_dependencies(gpu_bundle gpu_predict hangfuzz-train)
endif()
