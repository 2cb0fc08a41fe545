#include <map>
#include <stdexcept>

#include "hangfuzz/loop/torch/forwarding_driver.hpp"
#include "hangfuzz/sim/simulator.hpp"
#include "reference/playback.hpp"

namespace hangfuzz::reference {
namespace {

using detail::Membership;
using detail::Request;
using detail::Ticket;
using Kind = Action::Kind;

Message message_of(const Request& request) {
  const Call& call = request.call;
  return {.op = call.op,
          .count = call.count == any_count ? 0 : call.count,
          .dtype = call.dtype,
          .reduction = call.reduction,
          .peer = call.peer,
          .gives = {request.input_splits.begin(), request.input_splits.end()},
          .takes = {request.output_splits.begin(), request.output_splits.end()}};
}

// Stands between a rank and its driver, and writes down all that can make it wait.
class Recorder : public detail::ForwardingDriver {
 public:
  Recorder(Driver& driver, Script& script)
      : ForwardingDriver(driver), script_(&script), actions_(&script.ranks.at(driver.placement().rank)) {}

  Membership& world() override { return known(inner().world()); }
  Membership& join_group(const detail::GroupSpec& spec, const Site& site) override {
    Membership& joined = known(inner().join_group(spec, site));
    actions_->push_back({.kind = Kind::join, .group = joined.group().id()});
    return joined;
  }
  Membership* split(Membership& parent, int color, int key, const Site& site) override {
    Membership* child = inner().split(parent, color, key, site);
    if (child == nullptr) throw std::logic_error{"a split that leaves a rank out cannot be recorded"};
    actions_->push_back(
        {.kind = Kind::split, .group = parent.group().id(), .slot = known(*child).group().id()});
    return child;
  }

  Ticket submit(const Request& request, detail::Mode mode) override {
    actions_->push_back({.group = request.membership->group().id(),
                         .messages = {message_of(request)},
                         .async = mode == detail::Mode::async});
    return handle(inner().submit(request, mode));
  }
  Ticket submit_batch(std::span<const Request> requests) override {
    actions_->push_back({.kind = Kind::batch, .group = requests.front().membership->group().id()});
    for (const Request& request : requests) actions_->back().messages.push_back(message_of(request));
    return handle(inner().submit_batch(requests));
  }
  void wait(Ticket ticket, const Site& site) override {
    actions_->push_back({.kind = Kind::wait, .slot = slots_.at({ticket.queue, ticket.position})});
    inner().wait(ticket, site);
  }
  void synchronize(Ticket ticket, const Site& site) override {
    actions_->push_back({.kind = Kind::finish, .slot = slots_.at({ticket.queue, ticket.position})});
    inner().synchronize(ticket, site);
  }
  void synchronize_device(int device, const Site& site) override {
    actions_->push_back({.kind = Kind::synchronize});
    inner().synchronize_device(device, site);
  }

  void read(const Buffer& buffer, std::byte* values, const Site& site) override {
    touch(buffer);
    inner().read(buffer, values, site);
  }
  void write(const Buffer& buffer, const std::byte* values, const Site& site) override {
    touch(buffer);
    inner().write(buffer, values, site);
  }

  void store_set(std::string_view key, std::string_view value) override {
    actions_->push_back({.kind = Kind::publish, .key = std::string{key}});
    inner().store_set(key, value);
  }
  std::int64_t store_add(std::string_view key, std::int64_t amount) override {
    actions_->push_back({.kind = Kind::publish, .key = std::string{key}});
    return inner().store_add(key, amount);
  }
  void store_wait(std::string_view key, const Site& site) override {
    actions_->push_back({.kind = Kind::await, .key = std::string{key}});
    inner().store_wait(key, site);
  }

  // The rank that this one runs inside does the ending.
  void drain() override { ended_ = true; }

 private:
  Membership& known(Membership& membership) {
    const auto id = static_cast<std::size_t>(membership.group().id());
    if (script_->groups.size() <= id) script_->groups.resize(id + 1);
    script_->groups[id] = membership.group().spec().members;
    return membership;
  }
  Ticket handle(Ticket ticket) {
    actions_->back().slot = slots_[{ticket.queue, ticket.position}] = static_cast<int>(actions_->size());
    return ticket;
  }
  void touch(const Buffer& buffer) {
    const bool again = !actions_->empty() && actions_->back().kind == Kind::read;
    if (!ended_ && !again && buffer.device() != Device::host()) actions_->push_back({.kind = Kind::read});
  }

  Script* script_;
  std::vector<Action>* actions_;
  std::map<std::pair<int, std::uint64_t>, int> slots_;
  bool ended_ = false;
};

}  // namespace

Script record(const Loop& loop, Backend backend, int ranks) {
  Script script{.backend = backend, .ranks = std::vector<std::vector<Action>>(ranks)};
  const auto body = [&](Rank& rank) {
    Recorder recorder{rank.driver(), script};
    detail::run_rank(loop, recorder, loop.options.parameters);
  };
  sim::Simulator simulator{Loop{.name = loop.name, .body = body}, Job{.backend = backend}};
  if (const auto finding = simulator.run({.world_size = ranks}).finding) {
    throw std::logic_error{loop.name + " cannot be recorded: " + finding->summary};
  }
  return script;
}

}  // namespace hangfuzz::reference
