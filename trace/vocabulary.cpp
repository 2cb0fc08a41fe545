#include "hangfuzz/trace/vocabulary.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace hangfuzz {
namespace {

using namespace std::string_view_literals;

// Each list is in the order of its enumeration.
constexpr auto names(Backend /*tag*/) { return std::array{"nccl"sv, "gloo"sv}; }
constexpr auto names(DType /*tag*/) {
  return std::array{"f16"sv, "bf16"sv, "f32"sv, "f64"sv, "i8"sv, "u8"sv, "i16"sv, "i32"sv, "i64"sv, "bool"sv};
}
constexpr auto names(Reduction /*tag*/) {
  return std::array{"none"sv, "sum"sv,     "avg"sv,    "product"sv, "min"sv,
                    "max"sv,  "bit_and"sv, "bit_or"sv, "bit_xor"sv};
}
constexpr auto names(Op /*tag*/) {
  return std::array{"all_reduce"sv, "broadcast"sv,      "reduce"sv,     "all_gather"sv, "gather"sv,
                    "scatter"sv,    "reduce_scatter"sv, "all_to_all"sv, "barrier"sv,    "split"sv,
                    "send"sv,       "recv"sv,           "new_group"sv,  "wait"sv,       "read"sv,
                    "write"sv,      "synchronize"sv,    "store_wait"sv, "exit"sv,       "crash"sv,
                    "absent"sv,     "outside_wait"sv};
}
constexpr auto names(Verdict /*tag*/) {
  return std::array{"ok"sv, "hang"sv, "mismatch"sv, "divergence"sv, "timeout"sv, "crash"sv, "inconclusive"sv};
}
static_assert(names(Op{}).size() == static_cast<std::size_t>(Op::outside_wait) + 1);

template <class Enum>
std::string_view lookup(Enum value) {
  return names(value).at(static_cast<std::size_t>(value));
}

}  // namespace

std::string_view name_of(Backend backend) { return lookup(backend); }
std::string_view name_of(DType dtype) { return lookup(dtype); }
std::string_view name_of(Reduction reduction) { return lookup(reduction); }
std::string_view name_of(Op op) { return lookup(op); }
std::string_view name_of(Verdict verdict) { return lookup(verdict); }

template <class Enum>
std::optional<Enum> from_name(std::string_view name) {
  constexpr auto known = names(Enum{});
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (std::size_t index = 0; index < known.size(); ++index) {
    if (std::ranges::equal(name, known.at(index), {}, lower)) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

template std::optional<Backend> from_name(std::string_view);
template std::optional<DType> from_name(std::string_view);
template std::optional<Reduction> from_name(std::string_view);
template std::optional<Op> from_name(std::string_view);
template std::optional<Verdict> from_name(std::string_view);

}  // namespace hangfuzz
