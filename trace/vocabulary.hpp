// Public: the enumerations that every part shares, and their names in reports and files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace hangfuzz {

enum class Backend : std::uint8_t { nccl, gloo };

enum class DType : std::uint8_t { f16, bf16, f32, f64, i8, u8, i16, i32, i64, boolean };

enum class Reduction : std::uint8_t { none, sum, avg, product, min, max, bit_and, bit_or, bit_xor };

enum class Op : std::uint8_t {
  // Collectives: paired by their order on a communicator.
  all_reduce,
  broadcast,
  reduce,
  all_gather,
  gather,
  scatter,
  reduce_scatter,
  all_to_all,
  barrier,
  split,
  // Point to point: paired by their order between two ranks.
  send,
  recv,
  // Other places at which a host can stand.
  new_group,
  wait,
  read,
  write,
  synchronize,
  store_wait,
  exit,
  crash,
  absent,
  outside_wait,  // For a lock, a queue or a thread.
};

// What a run, or a whole campaign, came to. All but `ok` and `inconclusive` are kinds of finding.
enum class Verdict : std::uint8_t { ok, hang, mismatch, divergence, timeout, crash, inconclusive };

constexpr bool is_collective(Op op) { return op <= Op::split; }
constexpr bool is_point_to_point(Op op) { return op == Op::send || op == Op::recv; }
constexpr bool has_root(Op op) {
  return op == Op::broadcast || op == Op::reduce || op == Op::gather || op == Op::scatter;
}

constexpr std::size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::f64:
    case DType::i64:
      return 8;
    case DType::f32:
    case DType::i32:
      return 4;
    case DType::f16:
    case DType::bf16:
    case DType::i16:
      return 2;
    default:
      return 1;
  }
}
constexpr bool is_floating(DType dtype) { return dtype <= DType::f64; }

std::string_view name_of(Backend backend);
std::string_view name_of(DType dtype);
std::string_view name_of(Reduction reduction);
std::string_view name_of(Op op);
std::string_view name_of(Verdict verdict);

// The inverse of name_of, for each of the enumerations above. Letter case is ignored.
template <class Enum>
std::optional<Enum> from_name(std::string_view name);

}  // namespace hangfuzz
