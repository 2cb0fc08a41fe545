// Values on their way between a process and its fork, so the two agree on every layout.
#pragma once

#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "hangfuzz/loop/driver.hpp"

namespace hangfuzz::fuzz {

class Packet {
 public:
  // Empty if the other end is gone.
  static std::optional<Packet> receive(int socket);
  void send(int socket) const;

  template <class... Values>
  void put(Values... values) {
    (code(values), ...);
  }
  template <class T>
  T take() {
    T value{};
    code(value);
    return value;
  }
  void put_bytes(const void* from, std::size_t size) { bytes_.append(static_cast<const char*>(from), size); }
  void put_all_of(const Packet& other) { bytes_ += other.bytes_; }
  const char* take_bytes(std::size_t size) { return &bytes_[std::exchange(taken_, taken_ + size)]; }

 private:
  // Each of these writes its value to a packet that is being made, and reads it from one that has come.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  void code(T& value) {
    const auto bytes = std::as_writable_bytes(std::span{&value, 1});
    if (has_come_) {
      std::memcpy(bytes.data(), take_bytes(bytes.size()), bytes.size());
    } else {
      put_bytes(bytes.data(), bytes.size());
    }
  }
  template <class T>
  void code(std::vector<T>& values) {
    std::size_t size = values.size();
    code(size);
    values.resize(size);
    for (T& value : values) code(value);
  }
  template <class T>
    requires requires(T value) { value.fields(); }
  void code(T& value) {
    std::apply([this](auto&... fields) { (this->code(fields), ...); }, value.fields());
  }
  void code(std::string& text);
  void code(std::optional<std::string>& text);
  // These hold pointers to text, which is interned at the other end.
  void code(std::string_view& text);
  void code(Site& site);
  void code(Call& call);
  void code(Point& point);
  void code(detail::GroupSpec& spec);
  void code(detail::Replica& replica);

  std::string bytes_;
  std::size_t taken_ = 0;
  bool has_come_ = false;
};

}  // namespace hangfuzz::fuzz
