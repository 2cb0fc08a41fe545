// Not public: a driver that passes every call on to another, for decorators to derive from.
#pragma once

#include <functional>
#include <type_traits>

#include "hangfuzz/loop/driver.hpp"

namespace hangfuzz::detail {

class ForwardingDriver : public Driver {
 public:
  explicit ForwardingDriver(Driver& inner) : inner_(&inner) {}

  [[nodiscard]] const Placement& placement() const override { return inner_->placement(); }
  [[nodiscard]] bool is_simulated() const override { return inner_->is_simulated(); }
  Membership& world() override { return inner_->world(); }
  Membership& join_group(const GroupSpec& spec, const Site& site) override {
    Membership* joined = pass([&] { return &inner_->join_group(spec, site); });
    return joined != nullptr ? *joined : world();
  }
  Membership* split(Membership& parent, int color, int key, const Site& site) override {
    return pass([&] { return inner_->split(parent, color, key, site); });
  }
  Ticket submit(const Request& request, Mode mode) override {
    return pass([&] { return inner_->submit(request, mode); });
  }
  Ticket submit_batch(std::span<const Request> requests) override {
    return pass([&] { return inner_->submit_batch(requests); });
  }
  void wait(Ticket ticket, const Site& site) override {
    deliver([&] { inner_->wait(ticket, site); });
  }
  void synchronize(Ticket ticket, const Site& site) override {
    deliver([&] { inner_->synchronize(ticket, site); });
  }
  void synchronize_device(int device, const Site& site) override {
    deliver([&] { inner_->synchronize_device(device, site); });
  }
  bool reached(Ticket ticket, const Site& site) override {
    return pass([&] { return inner_->reached(ticket, site); }, true);
  }
  void select_stream(int device, std::int64_t stream) override {
    deliver([&] { inner_->select_stream(device, stream); });
  }
  Ticket record_event(int device) override {
    return pass([&] { return inner_->record_event(device); });
  }
  void* native_stream(int device) override { return inner_->native_stream(device); }
  void access(const Buffer& buffer, Access how, const Site& site) override {
    deliver([&] { inner_->access(buffer, how, site); });
  }
  bool settle(Ticket ticket, const Site& site) override {
    return pass([&] { return inner_->settle(ticket, site); }, true);
  }
  std::shared_ptr<Memory> allocate(std::size_t bytes, int device, bool shape_only) override {
    return inner_->allocate(bytes, device, shape_only);
  }
  void read(const Buffer& buffer, std::byte* values, const Site& site) override {
    deliver([&] { inner_->read(buffer, values, site); });
  }
  void write(const Buffer& buffer, const std::byte* values, const Site& site) override {
    deliver([&] { inner_->write(buffer, values, site); });
  }
  void copy(const Buffer& source, const Buffer& destination, const Site& site) override {
    deliver([&] { inner_->copy(source, destination, site); });
  }
  void blend(const Blend& weights, const Buffer& source, const Buffer& destination,
             const Site& site) override {
    deliver([&] { inner_->blend(weights, source, destination, site); });
  }
  double now() override {
    return pass([&] { return inner_->now(); });
  }
  void sleep(double seconds, const Site& site) override {
    deliver([&] { inner_->sleep(seconds, site); });
  }
  void elapse(double seconds, const Site& site) override {
    deliver([&] { inner_->elapse(seconds, site); });
  }
  Value vary(const Point& point, const Offer& offer, const Site& site) override {
    return pass([&] { return inner_->vary(point, offer, site); }, offer.real);
  }
  [[nodiscard]] std::span<const Choice> planned() const override { return inner_->planned(); }
  void report(Report report) override {
    deliver([&] { inner_->report(std::move(report)); });
  }
  void store_set(std::string_view key, std::string_view value) override {
    deliver([&] { inner_->store_set(key, value); });
  }
  std::optional<std::string> store_get(std::string_view key, const Site& site) override {
    return pass([&] { return inner_->store_get(key, site); });
  }
  std::int64_t store_add(std::string_view key, std::int64_t amount) override {
    return pass([&] { return inner_->store_add(key, amount); });
  }
  void store_wait(std::string_view key, const Site& site) override {
    deliver([&] { inner_->store_wait(key, site); });
  }
  void drain() override {
    deliver([&] { inner_->drain(); });
  }
  void report_replica(Replica replica) override {
    deliver([&] { inner_->report_replica(std::move(replica)); });
  }

 protected:
  // Every call that may block goes through this. An override may drop the call.
  virtual void deliver(const std::function<void()>& call) { call(); }

  template <class Call>
  std::invoke_result_t<Call> pass(Call call, std::invoke_result_t<Call> if_dropped = {}) {
    deliver([&] { if_dropped = call(); });
    return if_dropped;
  }
  [[nodiscard]] Driver& inner() const { return *inner_; }

 private:
  Driver* inner_;
};

}  // namespace hangfuzz::detail
