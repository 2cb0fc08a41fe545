# hangfuzz_benchmark(NAME SOURCES... LINKS libraries...). Each prints a table; bench/run runs them all.
function(hangfuzz_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LINKS")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  hangfuzz_own_code(${name})
  target_link_libraries(${name} PRIVATE ${arg_LINKS} fmt::fmt)
endfunction()

hangfuzz_benchmark(bench_calls calls.cpp LINKS hangfuzz::scenarios hangfuzz::fuzz hangfuzz::reports
  Boost::fiber Boost::context)
hangfuzz_benchmark(bench_search search.cpp LINKS hangfuzz::scenarios hangfuzz::fuzz)

if(TARGET hangfuzz_gloo)
  hangfuzz_benchmark(bench_real_recording real_recording.cpp LINKS hangfuzz::real hangfuzz_libtorch_gloo)
  add_dependencies(bench_real_recording hangfuzz_gloo)
endif()
