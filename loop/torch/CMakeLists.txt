# GCC's libbacktrace, which Clang on Linux links too. Its header lies among GCC's own, so those come last.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libbacktrace.a
                OUTPUT_VARIABLE backtrace_library OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(REPLACE_FILENAME backtrace_library include OUTPUT_VARIABLE backtrace_headers)

# Its headers are reached through loop's, as "hangfuzz/loop/torch/torch.hpp".
add_library(hangfuzz_torch STATIC
  c10d_backend.cpp c10d_store.cpp data.cpp forwards.cpp operators.cpp relay.cpp torch.cpp user_lines.cpp)
add_library(hangfuzz::torch ALIAS hangfuzz_torch)
hangfuzz_own_code(hangfuzz_torch)
target_link_libraries(hangfuzz_torch PUBLIC hangfuzz::loop $<BUILD_INTERFACE:hangfuzz_libtorch>
                                     PRIVATE Threads::Threads backtrace)
target_compile_options(hangfuzz_torch PRIVATE "-idirafter${backtrace_headers}"
  # Line tables, by which reports name the user's line from a stack trace.
  INTERFACE "$<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:-g1>")
