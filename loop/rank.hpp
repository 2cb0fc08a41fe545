#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "hangfuzz/loop/buffer.hpp"
#include "hangfuzz/loop/group.hpp"
#include "hangfuzz/loop/store.hpp"
#include "hangfuzz/trace/choice.hpp"

namespace hangfuzz {

using Seconds = std::chrono::duration<double>;
using Parameters = std::map<std::string, std::string>;

// Public: one of a GPU's queues of work. GpuStream{device} is its default one.
struct GpuStream {
  Device device;
  std::int64_t id = 0;
};

// Public: the memory that a kernel uses.
struct KernelBuffers {
  std::vector<Buffer> reads{};
  std::vector<Buffer> writes{};
};

// Public: all that one rank of a job can do. A loop is a function of it.
// Each call records its line. Give a helper a last parameter `Site site = {}` and pass it on, and reports
// name the helper's caller. A stuck rank is unwound by an exception that is not a std::exception.
class Rank {
 public:
  Rank(detail::Driver& driver, const Parameters& parameters);
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank();

  [[nodiscard]] int id() const { return placement_.rank; }
  [[nodiscard]] int world_size() const { return placement_.world_size; }
  [[nodiscard]] int local_rank() const { return placement_.local_rank; }
  [[nodiscard]] int local_size() const { return placement_.local_size; }

  [[nodiscard]] const Group& world() const { return world_; }
  // Every rank calls it, members or not, and all in the same order: groups are named by counting.
  [[nodiscard]] Group new_group(std::vector<int> members, std::optional<Seconds> timeout = {},
                                Site site = {});
  [[nodiscard]] Store store() const { return Store{*driver_}; }

  // The GPU that is this rank's by its place on the machine. Under Gloo a GPU is only a label.
  [[nodiscard]] Device local_device() const { return Device::gpu(placement_.local_rank); }
  [[nodiscard]] Device current_device() const { return current_device_; }
  void set_device(Device device, Site site = {});
  // Blocks the host until all streams of the current device are idle.
  void synchronize(Site site = {}) const;

  // True on real NCCL alone. Elsewhere a GPU's memory is the host's.
  [[nodiscard]] bool has_gpus() const;
  // On the current device. Only events order it against other streams.
  [[nodiscard]] GpuStream new_stream(Site site = {});
  // Makes it the current stream of its device.
  void set_stream(GpuStream stream, Site site = {});
  // The end of the current stream, as it is now. Another stream waits for it as for a call.
  [[nodiscard]] Work record_event(Site site = {}) const;
  // Runs code of your own in the current stream's order. With GPUs, `kernel` gets the cudaStream_t on which
  // to queue its work. Without, it gets null and does the work on the host.
  void launch(const KernelBuffers& buffers, const std::function<void(void* stream)>& kernel,
              Site site = {}) const;

  // Buffers are on the current device unless another is given.
  // One is freed in the order of the stream that made it, so keep it until that stream has waited for the
  // others that use it.
  [[nodiscard]] Buffer zeros(std::int64_t count, DType dtype = DType::f32, std::optional<Device> device = {},
                             Site site = {}) const;
  // Filling a new buffer blocks the host, as torch.tensor(values, device=...) does.
  [[nodiscard]] Buffer buffer(const std::vector<double>& values, DType dtype = DType::f32,
                              std::optional<Device> device = {}, Site site = {}) const;
  // Its contents cannot be read or written, so the simulator stores nothing. Real ranks allocate it.
  [[nodiscard]] Buffer shape_only(std::int64_t count, DType dtype = DType::f32,
                                  std::optional<Device> device = {}, Site site = {}) const;
  // Memory that something else owns, such as a tensor. `owner` is held for as long as the memory is needed.
  // With nullptr, keep it yourself until you have synchronised. `data` is GPU memory if has_gpus(), and else
  // host memory; `device` is where it is in the real job.
  [[nodiscard]] Buffer view(void* data, std::int64_t count, DType dtype, Device device,
                            std::shared_ptr<void> owner) const;

  // When the job ends, the buffer must be equal on all members of the group (by default, the world).
  void replicated(std::string name, Buffer buffer, std::optional<Group> group = {}, Site site = {});

  // The time since the job began. Simulated time passes only in sleep() and elapse().
  [[nodiscard]] Seconds now(Site site = {}) const;
  void sleep(Seconds duration, Site site = {}) const;
  // States how long the work at this line takes on hardware. Real ranks do not wait.
  void elapse(Seconds duration, Site site = {}) const;

  // This rank's own generator, seeded by its number. Simulated ranks share rand(); real ranks do not.
  std::mt19937_64& random();

  // Variation points. Each returns `real` on hardware and in a plain run, and otherwise the choice of the
  // search or of a saved case. Give a name for a local point, or a Point such as shared("eval.due").
  bool vary(const Point& point, bool real, Site site = {}) const;  // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] bool vary(std::string_view name, bool real, Site site = {}) const {
    return vary(Point{.name = name}, real, site);
  }
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  [[nodiscard]] T vary(const Point& point, T real, std::type_identity_t<T> min, std::type_identity_t<T> max,
                       Site site = {}) const {
    using Wide = std::conditional_t<std::integral<T>, std::int64_t, double>;
    const Offer offer{static_cast<Wide>(real), static_cast<Wide>(min), static_cast<Wide>(max)};
    return static_cast<T>(std::get<Wide>(vary_offer(point, offer, site)));
  }
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  [[nodiscard]] T vary(std::string_view name, T real, std::type_identity_t<T> min,
                       std::type_identity_t<T> max, Site site = {}) const {
    return vary(Point{.name = name}, real, min, max, site);
  }
  // A number needs its range: without this it would silently become a bool.
  template <class Name, class T>
    requires(std::is_arithmetic_v<T> && !std::is_same_v<T, bool>)
  void vary(const Name& name, T real) const = delete;

  // One of LoopOptions::parameters, as --set left it. T is std::string, bool, int, std::int64_t or double.
  template <class T = std::int64_t>
  [[nodiscard]] T parameter(const std::string& name) const;

  // Not public.
  [[nodiscard]] detail::Driver& driver() const { return *driver_; }
  [[nodiscard]] const Parameters& parameters() const { return *parameters_; }
  void report_replicas();
  // The same as that many calls of new_group for groups that this rank is not in.
  void skip_groups(int count) { groups_created_ += count; }

 private:
  struct Replicated {
    std::string name;
    Buffer buffer;
    int group;
    Site site;
  };

  [[nodiscard]] Buffer allocate(std::int64_t count, DType dtype, std::optional<Device> device,
                                bool shape_only, const Site& site) const;
  void check_device(Device device, const Site& site) const;
  [[nodiscard]] int current_gpu(const Site& site) const;
  [[nodiscard]] Value vary_offer(const Point& point, const Offer& offer, const Site& site) const;

  detail::Driver* driver_;
  detail::Placement placement_;
  const Parameters* parameters_;
  Group world_;
  Device current_device_;
  int groups_created_ = 0;
  std::int64_t streams_created_ = 0;
  std::vector<Replicated> replicated_;
  std::unique_ptr<std::mt19937_64> random_;
};

// Public: a point whose value is the same on every rank.
constexpr Point shared(std::string_view name) { return {.name = name, .scope = Scope::shared}; }

}  // namespace hangfuzz
