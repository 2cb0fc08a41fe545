add_library(hangfuzz_sandbox STATIC caller.cpp file_times.cpp filter.cpp image.cpp library_files.cpp network.cpp
                                    overlay.cpp paths.cpp recording.cpp scratch.cpp sockets.cpp supervisor.cpp
                                    syscalls.cpp)
hangfuzz_expose(hangfuzz_sandbox "${CMAKE_CURRENT_SOURCE_DIR}" sandbox)
target_link_libraries(hangfuzz_sandbox PUBLIC hangfuzz::trace PRIVATE Threads::Threads)
hangfuzz_own_code(hangfuzz_sandbox)
