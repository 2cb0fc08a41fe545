// Arithmetic on raw elements in host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "hangfuzz/trace/vocabulary.hpp"

namespace hangfuzz {

// The C++ types that a buffer can be read as. f16 and bf16 are read as float or double.
template <class T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, bool> ||
                  std::is_same_v<T, std::uint8_t> || (std::is_integral_v<T> && std::is_signed_v<T>);

template <Element T>
inline constexpr DType dtype_of = std::is_same_v<T, float>    ? DType::f32
                                  : std::is_same_v<T, double> ? DType::f64
                                  : std::is_same_v<T, bool>   ? DType::boolean
                                  : std::is_unsigned_v<T>     ? DType::u8
                                  : sizeof(T) == 1            ? DType::i8
                                  : sizeof(T) == 2            ? DType::i16
                                  : sizeof(T) == 4            ? DType::i32
                                                              : DType::i64;

namespace detail {

void convert(DType from, const void* source, DType to, void* destination, std::size_t count);
// total[i] = total[i] (reduction) operand[i]. Reduction::avg adds; finish it with divide().
// For bool, sum is "or" and product is "and", as in PyTorch.
void accumulate(Reduction reduction, DType dtype, std::byte* total, const std::byte* operand,
                std::size_t count);
void divide(DType dtype, std::byte* values, std::size_t count, int divisor);
// own = keep * own + factor * other + offset. A term whose weight is 0 is left out, even if it is NaN.
struct Blend {
  double keep = 1;
  double factor = 0;
  double offset = 0;
};
void blend(const Blend& weights, DType dtype, std::byte* own, const std::byte* other, std::size_t count);
// Equal for equal values, with NaN equal to NaN and -0 to 0.
std::uint64_t digest(DType dtype, const std::byte* values, std::size_t count);

}  // namespace detail
}  // namespace hangfuzz
