// What a module implements: moving bytes, and nothing of numbering, recording or watching.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/real/key_values.hpp"

namespace hangfuzz::real {

// The library failed, often only because a peer did.
class TransportError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Elements {
  std::byte* data = nullptr;
  std::int64_t count = 0;
};

// A detail::Request in the communicator's own terms.
struct Transfer {
  Op op = Op::barrier;
  DType dtype = DType::u8;
  Reduction reduction = Reduction::none;
  int peer = no_rank;  // The root's or the peer's index in the communicator.
  int tag = 0;
  Elements input{};
  Elements output{};
  std::span<const std::int64_t> input_splits{};
  std::span<const std::int64_t> output_splits{};
};

// A transfer that has been launched.
class Operation {
 public:
  virtual ~Operation() = default;
  // Never blocks. The watchdog's thread calls it too.
  virtual bool done() = 0;
  // Orders what follows after it: on a GPU the current stream waits, and otherwise the host.
  virtual void wait() = 0;
  virtual void synchronize() = 0;
};

// The ranks that make one communicator together.
struct Meeting {
  std::string name{};  // Under which they find each other.
  int index = 0;
  int size = 1;
  int device = host_device;
};

class Communicator {
 public:
  virtual ~Communicator() = default;
  // Several transfers are a batch of sends and recvs. Returns an operation for each.
  virtual std::vector<std::shared_ptr<Operation>> launch(std::span<const Transfer> transfers,
                                                         detail::Mode mode) = 0;
  // All members call it, with no operation outstanding. One that joins no child gives none, and gets null.
  virtual std::unique_ptr<Communicator> split(int color, const std::optional<Meeting>& child) = 0;
};

class Transport {
 public:
  virtual ~Transport() = default;

  // Blocks until all members have called it.
  virtual std::unique_ptr<Communicator> connect(const Meeting& meeting) = 0;

  // Zeroed memory on a GPU, which the result owns. Null if the transport has no GPUs.
  virtual std::shared_ptr<void> allocate(std::size_t /*bytes*/, int /*device*/) { return nullptr; }
  // Tells one stream from another. Empty if the transport has no GPUs, and the next three are then never
  // called.
  virtual std::optional<std::uintptr_t> current_stream(int /*device*/) { return std::nullopt; }
  enum class Direction : std::uint8_t { to_host, to_device, within_device };
  // On the current stream. A copy to or from the host blocks it.
  virtual void copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, int /*device*/, Direction) {}
  virtual void blend(const detail::Blend& /*weights*/, DType /*dtype*/, Elements /*own*/,
                     const std::byte* /*other*/, int /*device*/) {}
  virtual void synchronize(int /*device*/) {}
  // As detail::Driver's.
  virtual void select_stream(int /*device*/, std::int64_t /*stream*/) {}
  virtual std::shared_ptr<Operation> record_event(int /*device*/) { return nullptr; }
  virtual void* native_stream(int /*device*/) { return nullptr; }

  // From the watchdog's threads. check() throws an error that no call has returned; abort() ends all
  // operations, after which nothing but the end of the process follows.
  virtual void check() {}
  virtual void abort() {}
  // After every rank has finished.
  virtual void close() {}
};

struct TransportSetup {
  detail::Placement placement{};
  KeyValues* store = nullptr;
  std::string address{};  // Of this machine, as the other ranks reach it. Empty if all are on this machine.
  bool own_launcher = false;
  bool share_gpus = false;
};

// A module's one exported function. Throws Unsupported, naming what the machine lacks.
using OpenTransport = Transport*(const TransportSetup&);
inline constexpr const char* open_transport_symbol = "hangfuzz_open_transport_v2";

}  // namespace hangfuzz::real

extern "C" [[gnu::visibility("default")]] hangfuzz::real::OpenTransport hangfuzz_open_transport_v2;
