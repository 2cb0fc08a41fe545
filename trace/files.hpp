#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace hangfuzz {

// Both throw BadInput, naming the file and the cause.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes);
// Creates missing folders. A regular file is replaced in one step, so it is never left half written.
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace hangfuzz
