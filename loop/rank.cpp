#include "hangfuzz/loop/rank.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "hangfuzz/loop/points.hpp"
#include "hangfuzz/trace/errors.hpp"
#include "hangfuzz/trace/number.hpp"

namespace hangfuzz {
namespace {

double checked_seconds(Seconds duration, const Site& site) {
  if (!std::isfinite(duration.count())) throw RankError{"a duration must be finite", site};
  return std::max(duration.count(), 0.0);
}

template <class T>
std::optional<T> parse(const std::string& text) {
  if constexpr (std::is_same_v<T, std::string>) {
    return text;
  } else if constexpr (std::is_same_v<T, bool>) {
    if (text == "true" || text == "1") return true;
    if (text == "false" || text == "0") return false;
    return std::nullopt;
  } else {
    return parse_number<T>(text);
  }
}

}  // namespace

Rank::Rank(detail::Driver& driver, const Parameters& parameters)
    : driver_(&driver),
      placement_(driver.placement()),
      parameters_(&parameters),
      world_(driver, &driver.world()),
      current_device_(local_device()) {}

Rank::~Rank() = default;

Group Rank::new_group(std::vector<int> members, std::optional<Seconds> timeout, Site site) {
  std::ranges::sort(members);
  if (members.empty()) throw RankError{"new_group: a group needs at least one member", site};
  if (members.front() < 0 || members.back() >= world_size()) {
    throw RankError{fmt::format("new_group: there is no rank {} in a job of {}",
                                members.front() < 0 ? members.front() : members.back(), world_size()),
                    site};
  }
  if (const auto twice = std::ranges::adjacent_find(members); twice != members.end()) {
    throw RankError{fmt::format("new_group: rank {} is listed twice", *twice), site};
  }
  if (timeout && checked_seconds(*timeout, site) == 0) {
    throw RankError{"new_group: the timeout must be above zero", site};
  }

  const int number = ++groups_created_;
  if (!std::ranges::binary_search(members, id())) return {*driver_, nullptr};
  const detail::GroupSpec spec{
      .name = std::to_string(number),
      .members = std::move(members),
      .backend = placement_.backend,
      .timeout = timeout ? timeout->count() : detail::default_timeout(placement_.backend)};
  return {*driver_, &driver_->join_group(spec, site)};
}

void Rank::check_device(Device device, const Site& site) const {
  if (device.index < host_device || device.index >= local_size()) {
    throw RankError{fmt::format("there is no GPU {} on a machine with {}", device.index, local_size()), site};
  }
}

void Rank::set_device(Device device, Site site) {
  check_device(device, site);
  current_device_ = device;
}

void Rank::synchronize(Site site) const { driver_->synchronize_device(current_device_.index, site); }

bool Rank::has_gpus() const { return placement_.backend == Backend::nccl && !driver_->is_simulated(); }

int Rank::current_gpu(const Site& site) const {
  if (current_device_ == Device::host())
    throw RankError{"the current device is the host, which has no streams", site};
  return current_device_.index;
}

GpuStream Rank::new_stream(Site site) { return {Device::gpu(current_gpu(site)), ++streams_created_}; }

void Rank::set_stream(GpuStream stream, Site site) {
  check_device(stream.device, site);
  if (stream.device == Device::host() || stream.id < 0 || stream.id > streams_created_)
    throw RankError{"set_stream: it is neither a GPU's default stream nor one from new_stream", site};
  driver_->select_stream(stream.device.index, stream.id);
}

Work Rank::record_event(Site site) const { return {*driver_, driver_->record_event(current_gpu(site))}; }

void Rank::launch(const KernelBuffers& buffers, const std::function<void(void*)>& kernel, Site site) const {
  const int gpu = current_gpu(site);
  const auto declare = [&](const std::vector<Buffer>& used, detail::Access how) {
    for (const Buffer& buffer : used) {
      if (buffer.device() != current_device_)
        throw RankError{"launch: a buffer is not on the current GPU", site};
      driver_->access(buffer, how, site);
    }
  };
  declare(buffers.reads, detail::Access::read);
  declare(buffers.writes, detail::Access::write);
  if (driver_->is_simulated() && !driver_->settle(driver_->record_event(gpu), site)) {
    driver_->report(
        detail::InconclusiveIfClean{fmt::format("the job finishes only if the host runs ahead of the kernel "
                                                "at {}, which a simulated host runs itself",
                                                to_string(site))});
  }
  kernel(driver_->native_stream(gpu));
}

Buffer Rank::allocate(std::int64_t count, DType dtype, std::optional<Device> device, bool shape_only,
                      const Site& site) const {
  if (count < 0 || count > std::numeric_limits<std::int64_t>::max() / 8) {
    throw RankError{fmt::format("a buffer cannot have {} elements", count), site};
  }
  const Device place = device.value_or(current_device_);
  check_device(place, site);
  const std::size_t bytes = static_cast<std::size_t>(count) * size_of(dtype);
  return {*driver_, driver_->allocate(bytes, place.index, shape_only), count, dtype};
}

Buffer Rank::zeros(std::int64_t count, DType dtype, std::optional<Device> device, Site site) const {
  return allocate(count, dtype, device, false, site);
}

Buffer Rank::shape_only(std::int64_t count, DType dtype, std::optional<Device> device, Site site) const {
  return allocate(count, dtype, device, true, site);
}

Buffer Rank::buffer(const std::vector<double>& values, DType dtype, std::optional<Device> device,
                    Site site) const {
  Buffer made = zeros(std::ssize(values), dtype, device, site);
  made.write(values, site);
  return made;
}

Buffer Rank::view(void* data, std::int64_t count, DType dtype, Device device,
                  std::shared_ptr<void> owner) const {
  detail::Memory memory{.data = static_cast<std::byte*>(data),
                        .owner = std::move(owner),
                        .bytes = static_cast<std::size_t>(count) * size_of(dtype),
                        .device = device.index,
                        .borrowed = true};
  return {*driver_, std::make_shared<detail::Memory>(std::move(memory)), count, dtype};
}

void Rank::replicated(std::string name, Buffer buffer, std::optional<Group> group, Site site) {
  if (!buffer.defined()) throw RankError{"replicated: the buffer was never allocated", site};
  if (buffer.shape_only() || (group && !group->is_member())) return;
  replicated_.push_back({std::move(name), std::move(buffer), group.value_or(world_).id(), site});
}

void Rank::report_replicas() {
  std::vector<std::byte> values;
  std::map<std::pair<int, std::string>, int> uses;
  for (Replicated& replica : replicated_) {
    // Two models may well name their parameters alike.
    if (const int use = ++uses[{replica.group, replica.name}]; use > 1)
      replica.name += fmt::format(" #{}", use);
    const Buffer& buffer = replica.buffer;
    values.resize(buffer.bytes());
    driver_->read(buffer, values.data(), replica.site);
    driver_->report_replica(
        {.name = std::move(replica.name),
         .group = replica.group,
         .digest = detail::digest(buffer.dtype(), values.data(), static_cast<std::size_t>(buffer.count())),
         .site = replica.site});
  }
  replicated_.clear();
}

Seconds Rank::now(Site site) const {
  detail::offer_delay(*driver_, site);
  return Seconds{driver_->now()};
}

void Rank::sleep(Seconds duration, Site site) const { driver_->sleep(checked_seconds(duration, site), site); }

void Rank::elapse(Seconds duration, Site site) const {
  driver_->elapse(checked_seconds(duration, site), site);
}

std::mt19937_64& Rank::random() {
  if (!random_) random_ = std::make_unique<std::mt19937_64>(id());
  return *random_;
}

bool Rank::vary(const Point& point, bool real, Site site) const {
  return std::get<bool>(driver_->vary(point, {real, false, true}, site));
}

Value Rank::vary_offer(const Point& point, const Offer& offer, const Site& site) const {
  const double min = as_number(offer.min);
  const double max = as_number(offer.max);
  if (!std::isfinite(min) || !std::isfinite(max) || min > max) {
    throw RankError{fmt::format("vary: the point '{}' needs a finite range, not {} to {}", point.name,
                                to_string(offer.min), to_string(offer.max)),
                    site};
  }
  return driver_->vary(point, offer, site);
}

template <class T>
T Rank::parameter(const std::string& name) const {
  const auto found = parameters_->find(name);
  if (found == parameters_->end()) {
    throw BadInput{fmt::format("the loop reads the parameter '{}', but does not declare it", name)};
  }
  if (auto value = parse<T>(found->second)) return *std::move(value);
  const char* wanted = std::is_integral_v<T> ? "a whole number" : "a number";
  throw BadInput{fmt::format("the parameter '{}' must be {}, not '{}'", name,
                             std::is_same_v<T, bool> ? "true or false" : wanted, found->second)};
}

template std::string Rank::parameter(const std::string&) const;
template bool Rank::parameter(const std::string&) const;
template int Rank::parameter(const std::string&) const;
template std::int64_t Rank::parameter(const std::string&) const;
template double Rank::parameter(const std::string&) const;

}  // namespace hangfuzz
