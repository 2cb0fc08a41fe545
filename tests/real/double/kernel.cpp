#include "kernel.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <utility>

#include "hangfuzz/loop/elements.hpp"
#include "machine.hpp"

namespace gpu_double {
namespace {

using hangfuzz::DType;
using hangfuzz::Op;
using hangfuzz::Reduction;

constexpr std::size_t buffered_bytes = std::size_t{512} << 10U;

DType dtype_of(ncclDataType_t type) {
  const std::map<ncclDataType_t, DType> known{{ncclInt8, DType::i8},     {ncclUint8, DType::u8},
                                              {ncclInt32, DType::i32},   {ncclInt64, DType::i64},
                                              {ncclFloat16, DType::f16}, {ncclFloat32, DType::f32},
                                              {ncclFloat64, DType::f64}, {ncclBfloat16, DType::bf16}};
  if (!known.contains(type)) reject("an unknown data type");
  return known.at(type);
}

std::byte* bytes_of(std::string& text) { return reinterpret_cast<std::byte*>(text.data()); }

}  // namespace

void post(const std::filesystem::path& path, const std::string& contents) {
  const std::string draft = path.string() + ".draft";
  std::ofstream{draft, std::ios::binary} << contents;
  std::error_code raced;  // With a group of the same name.
  std::filesystem::rename(draft, path, raced);
}

std::optional<std::string> collect(const std::filesystem::path& path) {
  const std::ifstream file{path, std::ios::binary};
  if (!file) return std::nullopt;
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

std::size_t Kernel::part_bytes() const { return count * size_of(dtype_of(type)); }

std::size_t Kernel::input_bytes() const {
  if (op == Op::recv || (op == Op::broadcast && rank != peer)) return 0;
  return op == Op::reduce_scatter ? part_bytes() * size : part_bytes();
}

std::size_t Kernel::output_bytes() const {
  if (op == Op::send || (op == Op::reduce && rank != peer)) return 0;
  return op == Op::all_gather ? part_bytes() * size : part_bytes();
}

std::string Kernel::header() const {
  std::ostringstream text;
  text << count << ' ' << type << ' ';
  if (is_collective(op)) text << name_of(op) << ' ' << reduction << ' ' << peer << ' ';
  return text.str() + '\n';
}

bool Kernel::advance() {
  if (done) return true;
  const bool collective = is_collective(op);
  const auto file_of = [&](int member) { return path + "." + std::to_string(member); };
  if (!std::exchange(posted, true)) {
    const auto* first = reinterpret_cast<const char*>(input);
    post(file_of(collective ? rank : static_cast<int>(op == Op::recv)),
         header() + std::string{first, first + input_bytes()});
  }
  if (op == Op::send && input_bytes() <= buffered_bytes) return done = true;
  const int members = collective ? size : 2;
  for (int member = 0; member < members; ++member) {
    if (!std::filesystem::exists(file_of(member))) return false;
  }
  std::vector<std::string> parts;
  for (int member = 0; member < members; ++member) {
    parts.push_back(collect(file_of(member)).value_or(""));
    if (!parts.back().starts_with(header())) return false;
    parts.back().erase(0, header().size());
  }
  if (output_bytes() > 0) combine(parts);
  return done = true;
}

void Kernel::combine(std::vector<std::string>& parts) const {
  constexpr std::array reductions{Reduction::sum, Reduction::product, Reduction::max, Reduction::min,
                                  Reduction::avg};
  std::string& result = parts[op == Op::broadcast ? peer : 0];
  const DType dtype = dtype_of(type);
  const std::size_t elements = result.size() / size_of(dtype);
  for (int member = 1; member < size && op != Op::broadcast && op != Op::recv; ++member) {
    if (op == Op::all_gather) {
      result += parts[member];
    } else {
      hangfuzz::detail::accumulate(reductions.at(reduction), dtype, bytes_of(result), bytes_of(parts[member]),
                                   elements);
    }
  }
  if (reduction == ncclAvg) hangfuzz::detail::divide(dtype, bytes_of(result), elements, size);
  std::copy_n(bytes_of(result) + (op == Op::reduce_scatter ? rank * part_bytes() : 0), output_bytes(),
              output);
}

}  // namespace gpu_double
