add_executable(parse_only parse_only.cpp)
hangfuzz_own_code(parse_only)
target_link_libraries(parse_only PRIVATE hangfuzz::cli)
