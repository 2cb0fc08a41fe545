#include "hangfuzz/loop/elements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::detail {
namespace {

// IEEE 754 binary16. Like BFloat16 it rounds to nearest even, and computes as a float.
struct Half {
  Half() = default;
  explicit Half(float value) : bits(std::signbit(value) ? 0x8000U : 0U) {
    const float size = std::fabs(value);
    if (std::isnan(size)) {
      bits |= 0x7e00U;
    } else if (size >= 65520.0F) {
      bits |= 0x7c00U;
    } else {
      // Counting in units of the last place lets a carry run from the fraction into the exponent.
      const int exponent = std::max(size == 0 ? -14 : std::ilogb(size), -14);
      const auto units = static_cast<unsigned>(std::nearbyint(std::ldexp(size, 10 - exponent)));
      bits |= (static_cast<unsigned>(exponent + 14) << 10U) + units;
    }
  }
  explicit operator float() const {
    const unsigned exponent = (bits >> 10U) & 0x1fU;
    const unsigned fraction = bits & 0x3ffU;
    float size = fraction == 0 ? std::numeric_limits<float>::infinity() : std::nanf("");
    if (exponent == 0) size = std::ldexp(static_cast<float>(fraction), -24);
    if (exponent != 0 && exponent != 0x1fU) {
      size = std::ldexp(static_cast<float>(fraction | 0x400U), static_cast<int>(exponent) - 25);
    }
    return (bits & 0x8000U) != 0 ? -size : size;
  }
  std::uint16_t bits = 0;
};

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<std::uint32_t>(value);
    bits = std::isnan(value) ? 0x7fc0U : (wide + 0x7fffU + ((wide >> 16U) & 1U)) >> 16U;
  }
  explicit operator float() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16U); }
  std::uint16_t bits = 0;
};

template <class Stored>
using Computed = std::conditional_t<std::is_class_v<Stored>, float, Stored>;

// Buffers may view memory at any alignment, so elements are moved by memcpy.
template <class Stored>
Computed<Stored> load(const void* values, std::size_t index) {
  const auto* bytes = static_cast<const std::byte*>(values) + index * sizeof(Stored);
  if constexpr (std::is_same_v<Stored, bool>) return *bytes != std::byte{0};
  Stored value{};
  std::memcpy(&value, bytes, sizeof value);
  return static_cast<Computed<Stored>>(value);
}

template <class Stored>
void store(void* values, std::size_t index, Computed<Stored> value) {
  const Stored stored(value);
  std::memcpy(static_cast<std::byte*>(values) + index * sizeof(Stored), &stored, sizeof stored);
}

template <class Visitor>
void with_type(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::f16:
      return visit(Half{});
    case DType::bf16:
      return visit(BFloat16{});
    case DType::f32:
      return visit(float{});
    case DType::f64:
      return visit(double{});
    case DType::i8:
      return visit(std::int8_t{});
    case DType::u8:
      return visit(std::uint8_t{});
    case DType::i16:
      return visit(std::int16_t{});
    case DType::i32:
      return visit(std::int32_t{});
    case DType::i64:
      return visit(std::int64_t{});
    case DType::boolean:
      return visit(bool{});
  }
}

// A float that no integer can hold saturates: a plain cast would be undefined.
template <class To, class From>
To narrow(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

// Integers wrap round, as they do on a GPU.
template <class T, class Operator>
T wrapping(T left, T right, Operator apply) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  return static_cast<T>(apply(static_cast<Wide>(left), static_cast<Wide>(right)));
}

template <class Stored>
void accumulate_as(Reduction reduction, std::byte* total, const std::byte* operand, std::size_t count) {
  using T = Computed<Stored>;
  const auto combine = [&](auto apply) {
    for (std::size_t at = 0; at < count; ++at) {
      store<Stored>(total, at, wrapping<T>(load<Stored>(total, at), load<Stored>(operand, at), apply));
    }
  };
  const auto select = [&](auto prefer) {
    for (std::size_t at = 0; at < count; ++at) {
      const T candidate = load<Stored>(operand, at);
      if (prefer(candidate, load<Stored>(total, at))) store<Stored>(total, at, candidate);
    }
  };
  if (reduction == Reduction::sum || reduction == Reduction::avg) return combine(std::plus{});
  if (reduction == Reduction::product) return combine(std::multiplies{});
  if (reduction == Reduction::min) return select(std::less{});
  if (reduction == Reduction::max) return select(std::greater{});
  if constexpr (std::is_integral_v<T>) {
    if (reduction == Reduction::bit_and) return combine(std::bit_and{});
    if (reduction == Reduction::bit_or) return combine(std::bit_or{});
    if (reduction == Reduction::bit_xor) return combine(std::bit_xor{});
  }
}

}  // namespace

void convert(DType from, const void* source, DType to, void* destination, std::size_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(destination, source, count * size_of(from));
    return;
  }
  with_type(from, [&]<class From>(From /*tag*/) {
    with_type(to, [&]<class To>(To /*tag*/) {
      for (std::size_t at = 0; at < count; ++at) {
        store<To>(destination, at, narrow<Computed<To>>(load<From>(source, at)));
      }
    });
  });
}

void accumulate(Reduction reduction, DType dtype, std::byte* total, const std::byte* operand,
                std::size_t count) {
  with_type(dtype,
            [&]<class Stored>(Stored /*tag*/) { accumulate_as<Stored>(reduction, total, operand, count); });
}

void divide(DType dtype, std::byte* values, std::size_t count, int divisor) {
  with_type(dtype, [&]<class Stored>(Stored /*tag*/) {
    using T = Computed<Stored>;
    using Divisor = std::conditional_t<std::is_integral_v<T>, std::int64_t, T>;
    for (std::size_t at = 0; at < count; ++at) {
      store<Stored>(values, at, static_cast<T>(load<Stored>(values, at) / static_cast<Divisor>(divisor)));
    }
  });
}

void blend(const Blend& weights, DType dtype, std::byte* own, const std::byte* other, std::size_t count) {
  with_type(dtype, [&]<class Stored>(Stored /*tag*/) {
    for (std::size_t at = 0; at < count; ++at) {
      double value = weights.offset;
      if (weights.keep != 0) value += weights.keep * static_cast<double>(load<Stored>(own, at));
      if (weights.factor != 0) value += weights.factor * static_cast<double>(load<Stored>(other, at));
      store<Stored>(own, at, narrow<Computed<Stored>>(value));
    }
  });
}

std::uint64_t digest(DType dtype, const std::byte* values, std::size_t count) {
  std::uint64_t hash = count;
  with_type(dtype, [&]<class Stored>(Stored /*tag*/) {
    for (std::size_t at = 0; at < count; ++at) {
      const auto value = load<Stored>(values, at);
      if constexpr (std::is_floating_point_v<Computed<Stored>>) {
        hash = mix(hash, std::isnan(value) ? 1 : std::bit_cast<std::uint64_t>(value + 0.0));
      } else {
        hash = mix(hash, static_cast<std::uint64_t>(value));
      }
    }
  });
  return hash;
}

}  // namespace hangfuzz::detail
