#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "hangfuzz/loop/elements.hpp"
#include "hangfuzz/trace/call.hpp"

namespace hangfuzz {

namespace detail {

class Driver;

// An allocation, which buffers view. Its driver alone may follow `data`.
struct Memory {
  std::byte* data = nullptr;
  std::shared_ptr<void> owner{};  // Keeps `data` alive.
  std::size_t bytes = 0;
  int device = host_device;
  bool shape_only = false;
  bool borrowed = false;         // `data` is a tensor's, and must stay where it is.
  bool copy_on_write = false;    // The simulator lets ranks share one all_gather result.
  std::function<void()> fill{};  // If set, the simulator calls it before it reads a call's input from here.
};

}  // namespace detail

// Public: the host's memory, or one of this machine's GPUs.
struct Device {
  int index = host_device;

  static constexpr Device host() { return {}; }
  static constexpr Device gpu(int index) { return {index}; }
  bool operator==(const Device&) const = default;
};

// Public: `count` elements on a device. Like a tensor it is a handle: copies see the same memory, which lives
// while any of them, or a pending call, needs it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(detail::Driver& driver, std::shared_ptr<detail::Memory> memory, std::int64_t count, DType dtype)
      : driver_(&driver), memory_(std::move(memory)), count_(count), dtype_(dtype) {}

  [[nodiscard]] bool defined() const { return memory_ != nullptr; }
  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(count_) * size_of(dtype_); }
  [[nodiscard]] Device device() const { return {memory_ ? memory_->device : host_device}; }
  [[nodiscard]] bool shape_only() const { return memory_ && memory_->shape_only; }

  // A view of `count` elements from `first` on.
  [[nodiscard]] Buffer slice(std::int64_t first, std::int64_t count, Site site = {}) const;

  // Reading and writing block the host until the device's current stream is idle, as item() and to() do.
  // Elements are converted to or from T.
  template <Element T = double>
  [[nodiscard]] std::vector<T> read(Site site = {}) const {
    if constexpr (std::is_same_v<T, bool>) {
      const auto numbers = read<double>(site);
      return {numbers.begin(), numbers.end()};
    } else {
      std::vector<T> values(shape_only() ? 0 : static_cast<std::size_t>(count_));
      read_as(dtype_of<T>, values.data(), count_, site);
      return values;
    }
  }
  // The value of a buffer with one element.
  template <Element T = double>
  [[nodiscard]] T item(Site site = {}) const {
    T value{};
    read_as(dtype_of<T>, &value, 1, site);
    return value;
  }
  template <Element T>
  void write(std::span<const T> values, Site site = {}) const {
    write_as(dtype_of<T>, values.data(), static_cast<std::int64_t>(values.size()), site);
  }
  template <Element T>
  void write(const std::vector<T>& values, Site site = {}) const {
    write(std::span<const T>{values}, site);
  }
  template <Element T>
  void write(std::initializer_list<T> values, Site site = {}) const {
    write(std::span<const T>{values.begin(), values.size()}, site);
  }
  void fill(double value, Site site = {}) const;

  // Queued on the device's current stream: the host does not wait. Count, dtype and device must be equal.
  void copy_from(const Buffer& source, Site site = {}) const;
  // Arithmetic on each element, queued in the same way. On a shape-only buffer it does nothing.
  void assign(double value, Site site = {}) const { blend({.keep = 0, .offset = value}, *this, site); }
  void scale(double factor, Site site = {}) const { blend({.keep = factor}, *this, site); }
  void add(double value, Site site = {}) const { blend({.offset = value}, *this, site); }
  void add(const Buffer& other, double factor, Site site = {}) const {
    blend({.factor = factor}, other, site);
  }

  // Not public: for drivers.
  [[nodiscard]] detail::Memory& memory() const { return *memory_; }
  [[nodiscard]] const std::shared_ptr<detail::Memory>& shared_memory() const { return memory_; }
  [[nodiscard]] std::size_t byte_offset() const { return byte_offset_; }

 private:
  void check_host_access(const char* verb, std::int64_t count, const Site& site) const;
  void check_source(const Buffer& source, const Site& site) const;
  void blend(const detail::Blend& weights, const Buffer& other, const Site& site) const;
  void read_as(DType type, void* values, std::int64_t count, const Site& site) const;
  void write_as(DType type, const void* values, std::int64_t count, const Site& site) const;

  detail::Driver* driver_ = nullptr;
  std::shared_ptr<detail::Memory> memory_;
  std::size_t byte_offset_ = 0;
  std::int64_t count_ = 0;
  DType dtype_ = DType::f32;
};

}  // namespace hangfuzz
