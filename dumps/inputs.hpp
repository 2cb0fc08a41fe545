// From paths to what the files hold.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "hangfuzz/dumps/dump.hpp"

namespace hangfuzz::dumps {

inline constexpr std::size_t max_entries = 40'000'000;  // In all dumps together.
inline constexpr std::size_t max_files = 1'000'000;

// What the watchdog of a real run wrote.
struct Record {
  std::string path{};
  Trace trace{};
};

struct Inputs {
  std::vector<Dump> dumps{};
  std::vector<Record> records{};
  std::vector<std::string> skipped{};  // Files in a folder that are neither: "path (why)".
};

// One file's contents; `path` gives a dump its rank. Throws NotADump for other data, else BadInput.
std::variant<Dump, Record> parse_input(const std::filesystem::path& path, std::string bytes);

// Files, and folders with their subfolders. Throws BadInput, naming the file and the cause.
Inputs read_inputs(std::span<const std::filesystem::path> paths);

}  // namespace hangfuzz::dumps
