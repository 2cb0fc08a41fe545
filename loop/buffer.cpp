#include "hangfuzz/loop/buffer.hpp"

#include <fmt/core.h>

#include <array>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz {
namespace {

// Room to convert elements in. Reading one number, the common case, allocates nothing.
class Staging {
 public:
  explicit Staging(std::size_t bytes) : large_(bytes > small_size ? bytes : 0) {}
  std::byte* data() { return large_.empty() ? small_.data() : large_.data(); }

 private:
  static constexpr std::size_t small_size = 32;
  std::array<std::byte, small_size> small_{};
  std::vector<std::byte> large_;
};

}  // namespace

Buffer Buffer::slice(std::int64_t first, std::int64_t count, Site site) const {
  if (first < 0 || count < 0 || first > count_ || count > count_ - first) {
    throw RankError{
        fmt::format("a slice of {} elements from {} is outside a buffer of {}", count, first, count_), site};
  }
  Buffer view = *this;
  view.byte_offset_ += static_cast<std::size_t>(first) * size_of(dtype_);
  view.count_ = count;
  return view;
}

void Buffer::check_host_access(const char* verb, std::int64_t count, const Site& site) const {
  if (!memory_) throw RankError{fmt::format("cannot {} a buffer that was never allocated", verb), site};
  if (memory_->shape_only) throw RankError{fmt::format("cannot {} a shape-only buffer", verb), site};
  if (count != count_) {
    throw RankError{fmt::format("cannot {} a buffer of {} elements as {}", verb, count_, count), site};
  }
}

void Buffer::read_as(DType type, void* values, std::int64_t count, const Site& site) const {
  check_host_access("read", count, site);
  if (type == dtype_ && type != DType::boolean) {
    driver_->read(*this, static_cast<std::byte*>(values), site);
    return;
  }
  Staging raw{bytes()};
  driver_->read(*this, raw.data(), site);
  // A bool's byte may be other than 0 or 1 after a collective on foreign memory.
  const DType stored = dtype_ == DType::boolean && type == DType::boolean ? DType::u8 : dtype_;
  detail::convert(stored, raw.data(), type, values, static_cast<std::size_t>(count));
}

void Buffer::write_as(DType type, const void* values, std::int64_t count, const Site& site) const {
  check_host_access("write", count, site);
  if (type == dtype_) {
    driver_->write(*this, static_cast<const std::byte*>(values), site);
    return;
  }
  Staging raw{bytes()};
  detail::convert(type, values, dtype_, raw.data(), static_cast<std::size_t>(count));
  driver_->write(*this, raw.data(), site);
}

void Buffer::fill(double value, Site site) const {
  check_host_access("write", count_, site);
  if (count_ == 1) {
    write_as(DType::f64, &value, 1, site);
  } else {
    write(std::vector<double>(static_cast<std::size_t>(count_), value), site);
  }
}

void Buffer::check_source(const Buffer& source, const Site& site) const {
  if (!memory_ || !source.memory_) throw RankError{"cannot copy a buffer that was never allocated", site};
  if (source.count_ != count_ || source.dtype_ != dtype_ || source.device() != device()) {
    throw RankError{
        fmt::format("cannot copy {}[{}] on device {} into {}[{}] on device {}", name_of(source.dtype_),
                    source.count_, source.device().index, name_of(dtype_), count_, device().index),
        site};
  }
  if (source.shape_only() && !shape_only()) {
    throw RankError{"cannot copy a shape-only buffer into one with values", site};
  }
}

void Buffer::copy_from(const Buffer& source, Site site) const {
  check_source(source, site);
  if (!shape_only()) driver_->copy(source, *this, site);
}

void Buffer::blend(const detail::Blend& weights, const Buffer& other, const Site& site) const {
  if (!memory_) throw RankError{"cannot compute with a buffer that was never allocated", site};
  check_source(other, site);
  if (!shape_only()) driver_->blend(weights, other, *this, site);
}

void detail::Driver::blend(const Blend& weights, const Buffer& source, const Buffer& destination,
                           const Site& site) {
  Staging own{destination.bytes()};
  Staging other{source.bytes()};
  if (weights.keep != 0) read(destination, own.data(), site);
  if (weights.factor != 0) read(source, other.data(), site);
  detail::blend(weights, destination.dtype(), own.data(), other.data(),
                static_cast<std::size_t>(destination.count()));
  write(destination, own.data(), site);
}

}  // namespace hangfuzz
