// What one NCCL call does on the double's GPU. Ranks talk through files, each written once.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hangfuzz/trace/vocabulary.hpp"

namespace gpu_double {

void post(const std::filesystem::path& path, const std::string& contents);
std::optional<std::string> collect(const std::filesystem::path& path);

// A small send finishes alone, and calls that disagree never finish: NCCL allows both.
struct Kernel {
  hangfuzz::Op op{};
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  std::size_t count = 0;  // As NCCL's function takes it.
  ncclDataType_t type = ncclFloat32;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;  // Or the root.
  int rank = 0;
  int size = 1;
  std::string path{};  // Shared by the calls that pair.
  bool posted = false;
  bool done = false;

  [[nodiscard]] std::size_t input_bytes() const;
  [[nodiscard]] std::size_t output_bytes() const;
  // Never blocks. Returns whether it is done.
  bool advance();

 private:
  [[nodiscard]] std::size_t part_bytes() const;
  [[nodiscard]] std::string header() const;
  void combine(std::vector<std::string>& parts) const;
};

}  // namespace gpu_double
