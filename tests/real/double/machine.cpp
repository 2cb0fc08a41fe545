#include "machine.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <thread>
#include <utility>

namespace gpu_double {
namespace {

struct Touch {
  std::size_t first;
  std::size_t end;
  Access access;
  const Stream* stream;
  std::uint64_t position;

  [[nodiscard]] bool known_to(const Knowledge& knowledge) const {
    const auto found = knowledge.find(stream);
    return found != knowledge.end() && found->second >= position;
  }
};

struct Allocation {
  int gpu;
  std::vector<std::byte> bytes;
  std::vector<Touch> touches{};
};

struct Machine {
  std::recursive_mutex mutex;
  std::list<Stream> streams;
  std::map<int, Stream*> defaults;
  std::map<const std::byte*, std::shared_ptr<Allocation>> memory;
  Knowledge seen_by_host;
  bool running = false;
};

// Never destroyed, since its thread never ends.
Machine& machine() {
  static auto* const only = new Machine;
  return *only;
}

constexpr std::chrono::microseconds nap{200};

[[noreturn]] void run_streams() {
  while (true) {
    std::this_thread::sleep_for(nap);
    const Lock held = lock();
    for (Stream& stream : machine().streams) {
      for (; !stream.tasks.empty() && stream.tasks.front()(); stream.tasks.pop_front()) ++stream.finished;
    }
  }
}

auto find_allocation(const void* pointer) {
  auto& memory = machine().memory;
  auto found = memory.upper_bound(static_cast<const std::byte*>(pointer));
  if (found == memory.begin()) return memory.end();
  --found;
  return pointer <= found->first + found->second->bytes.size() ? found : memory.end();
}

}  // namespace

void reject(const std::string& rule) {
  static_cast<void>(std::fprintf(stderr, "the double rejects this: %s\n", rule.c_str()));
  std::abort();
}

int setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoi(value);
}

void learn(Knowledge& knowledge, const Knowledge& other) {
  for (const auto& [stream, position] : other) knowledge[stream] = std::max(knowledge[stream], position);
}

bool has_happened(const Knowledge& knowledge) {
  return std::ranges::all_of(knowledge,
                             [](const auto& entry) { return entry.first->finished >= entry.second; });
}

Lock lock() { return Lock{machine().mutex}; }

void wait_until(Lock& held, const std::function<bool()>& done) {
  while (!done()) {
    held.unlock();
    std::this_thread::sleep_for(nap);
    held.lock();
  }
}

int& current_gpu() {
  thread_local int gpu = 0;
  return gpu;
}

Knowledge& host_knowledge() { return machine().seen_by_host; }

Stream& create_stream() {
  if (!std::exchange(machine().running, true)) std::thread{run_streams}.detach();
  return machine().streams.emplace_back(Stream{.gpu = current_gpu()});
}

Stream& stream_of(cudaStream_t handle) {
  if (handle != nullptr && handle->destroyed) reject("a stream is used after its destruction");
  if (handle != nullptr) return *handle;
  Stream*& stream = machine().defaults[current_gpu()];
  if (stream == nullptr) stream = &create_stream();
  return *stream;
}

std::vector<Stream*> streams_of_current_gpu() {
  std::vector<Stream*> streams;
  for (Stream& stream : machine().streams) {
    if (stream.gpu == current_gpu()) streams.push_back(&stream);
  }
  return streams;
}

void advance(Stream& stream) {
  learn(stream.knowledge, host_knowledge());
  ++stream.knowledge[&stream];
}

void order_after(Stream& stream, const Knowledge& earlier) {
  advance(stream);
  learn(stream.knowledge, earlier);
  stream.tasks.emplace_back([earlier] { return has_happened(earlier); });
}

std::byte* touch(const void* pointer, std::size_t bytes, Stream& stream, Access access) {
  if (bytes == 0) return nullptr;
  const auto found = find_allocation(pointer);
  if (found == machine().memory.end()) reject("a pointer is not to live device memory");
  Allocation& allocation = *found->second;
  const auto first = static_cast<std::size_t>(static_cast<const std::byte*>(pointer) - found->first);
  if (first + bytes > allocation.bytes.size()) reject("an access runs past the end of device memory");
  if (allocation.gpu != stream.gpu) reject("wrong device: the memory is on another GPU than the stream");

  const Touch now{first, first + bytes, access, &stream, stream.knowledge[&stream]};
  std::erase_if(allocation.touches, [&](const Touch& earlier) {
    if (earlier.end <= now.first || now.end <= earlier.first) return false;
    const bool conflicts = access == Access::write || earlier.access == Access::write;
    if (conflicts && !earlier.known_to(stream.knowledge)) {
      reject("device memory is used before the stream that last touched it is synchronised");
    }
    const bool covered = now.first <= earlier.first && earlier.end <= now.end;
    return covered && (access == Access::write || (!conflicts && earlier.stream == &stream));
  });
  allocation.touches.push_back(now);
  return allocation.bytes.data() + first;
}

void* allocate(std::size_t bytes, Stream& stream) {
  // Never unmapped, so a stale pointer cannot come to mean a later allocation.
  void* pointer = mmap(nullptr, bytes + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pointer == MAP_FAILED) return nullptr;
  machine().memory[static_cast<std::byte*>(pointer)] =
      std::make_shared<Allocation>(Allocation{stream.gpu, std::vector(bytes, std::byte{0xAB})});
  advance(stream);
  touch(pointer, bytes, stream, Access::write);
  stream.tasks.emplace_back([] { return true; });
  return pointer;
}

void release(void* pointer, Stream& stream) {
  auto node = machine().memory.extract(static_cast<std::byte*>(pointer));
  if (node.empty()) reject("freed memory that is not a live device allocation");
  if (node.mapped()->gpu != stream.gpu) reject("wrong device: memory is freed on another GPU's stream");
  advance(stream);
  for (const Touch& earlier : node.mapped()->touches) {
    if (!earlier.known_to(stream.knowledge) && earlier.stream->finished < earlier.position) {
      reject("device memory is freed while another stream still uses it");
    }
  }
  stream.tasks.emplace_back([kept_until_here = std::move(node.mapped())] { return true; });
}

bool is_device_memory(const void* pointer) { return find_allocation(pointer) != machine().memory.end(); }

}  // namespace gpu_double
