# Its headers are reached through loop's, as "hangfuzz/loop/torch/torch.hpp".
add_library(hangfuzz_torch STATIC relay.cpp torch.cpp)
add_library(hangfuzz::torch ALIAS hangfuzz_torch)
hangfuzz_own_code(hangfuzz_torch)
target_link_libraries(hangfuzz_torch PUBLIC hangfuzz::loop $<BUILD_INTERFACE:hangfuzz_libtorch> PRIVATE Threads::Threads)
