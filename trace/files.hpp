#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace hangfuzz {

// All throw BadInput, naming the file and the cause.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes);
// Creates missing folders. A regular file is replaced in one step, so it is never left half written.
void write_file(const std::filesystem::path& path, std::string_view contents);
// Fails where write_file would, as far as that can be told beforehand. It changes nothing.
void check_writable(const std::filesystem::path& path);
// The same for a folder that is to take files.
void check_writable_folder(const std::filesystem::path& path);

}  // namespace hangfuzz
