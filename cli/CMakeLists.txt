hangfuzz_folder(cli
  arguments.cpp cluster.cpp commands.cpp completion.cpp doctor.cpp fitting.cpp help.cpp output.cpp progress.cpp
  project.cpp real_command.cpp recorded.cpp scripts.cpp target.cpp toml_file.cpp
  USES trace loop sim fuzz real dumps reports script LINKS CLI11::CLI11 fmt::fmt)
# Only its headers, so that the program needs no library of it at run time.
target_include_directories(hangfuzz_cli SYSTEM PRIVATE
  $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)

# Public: gives a program the whole command line, for the loops that it registers.
add_library(hangfuzz_main STATIC main.cpp)
add_library(hangfuzz::main ALIAS hangfuzz_main)
hangfuzz_own_code(hangfuzz_main)
target_link_libraries(hangfuzz_main PUBLIC hangfuzz::cli)

# Public: EXPECT_NO_FINDING and ASSERT_NO_FINDING. The test program links GoogleTest itself.
add_library(hangfuzz_gtest STATIC check.cpp)
add_library(hangfuzz::gtest ALIAS hangfuzz_gtest)
hangfuzz_own_code(hangfuzz_gtest)
hangfuzz_expose(hangfuzz_gtest "${CMAKE_CURRENT_SOURCE_DIR}/gtest.hpp" gtest.hpp)
target_link_libraries(hangfuzz_gtest PUBLIC hangfuzz::cli)

if(HANGFUZZ_BUILD_PROGRAM)
  add_executable(hangfuzz)
  target_link_libraries(hangfuzz PRIVATE hangfuzz::scenarios hangfuzz::main)
  file(GLOB scenario_sources "${PROJECT_SOURCE_DIR}/scenarios/*.[ch]pp")
  hangfuzz_embed_sources(hangfuzz ${scenario_sources})
endif()
