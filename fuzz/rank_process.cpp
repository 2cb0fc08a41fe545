#include "hangfuzz/fuzz/rank_process.hpp"

#include <unistd.h>

#include <deque>
#include <tuple>

#include "hangfuzz/fuzz/child.hpp"
#include "hangfuzz/fuzz/remote_memory.hpp"
#include "hangfuzz/trace/errors.hpp"

namespace hangfuzz::fuzz {
namespace {

using detail::Access;
using detail::Membership;
using detail::Mode;
using detail::Request;
using detail::Ticket;

// An exception, or the lack of one, as it crosses over.
struct Failure {
  enum class Kind : std::uint8_t { none, rank_error, unsupported, bad_input };

  template <class Action>
  static Failure of(const Action& action) try {
    action();
    return {};
  } catch (const RankError& error) {
    return {Kind::rank_error, error.what(), error.site, error.about};
  } catch (const Unsupported& error) {
    return {Kind::unsupported, error.what(), error.site};
  } catch (const BadInput& error) {
    return {Kind::bad_input, error.what()};
  } catch (const std::exception& error) {
    return {Kind::rank_error, error.what()};
  }

  void raise() const {
    if (kind == Kind::rank_error) throw RankError{message, site, about};
    if (kind == Kind::unsupported) throw Unsupported{message, site};
    if (kind == Kind::bad_input) throw BadInput{message};
  }
  auto fields() { return std::tie(kind, message, site, about); }

  Kind kind = Kind::none;
  std::string message{};
  Site site = Site::unknown();
  RankError::About about = RankError::About::other;
};

struct RemoteRequest {
  auto fields() { return std::tie(group, call, input, output, input_splits, output_splits); }

  int group = no_group;
  Call call{};
  BufferName input{};
  BufferName output{};
  std::vector<std::int64_t> input_splits{};
  std::vector<std::int64_t> output_splits{};
};

struct RemoteGroup {
  auto fields() { return std::tie(id, spec); }

  int id = no_group;
  detail::GroupSpec spec{};
};

// The rank's fiber, which makes the calls that its process asks for.
struct StandIn {
  explicit StandIn(detail::Driver& simulated) : driver(simulated) { joined(&simulated.world()); }

  RemoteGroup joined(Membership* membership) {
    if (membership == nullptr) return {};
    groups[membership->group().id()] = membership;
    return {membership->group().id(), membership->group().spec()};
  }

  // With no mode they are a batch.
  Ticket submit(const std::vector<RemoteRequest>& asked, std::optional<Mode> mode) {
    std::deque<Buffer> buffers;
    const auto buffer = [&](const BufferName& name) {
      return name.memory == nullptr ? nullptr : &buffers.emplace_back(memory.buffer(name));
    };
    std::vector<Request> requests;
    requests.reserve(asked.size());
    for (const RemoteRequest& one : asked) {
      const Buffer* input = buffer(one.input);
      const Buffer* output = one.output == one.input ? input : buffer(one.output);
      requests.push_back(
          {groups.at(one.group), one.call, input, output, one.input_splits, one.output_splits});
    }
    return mode ? driver.submit(requests.front(), *mode) : driver.submit_batch(requests);
  }

  detail::Driver& driver;
  MemoryBorrower memory{driver};
  std::map<int, Membership*> groups;
  std::optional<Failure> end;
};

// A fork has its parent's code at the same addresses, so a request names what to run by a pointer.
using Thunk = void (*)(StandIn&, Packet& request, Packet& result);

template <class Action, class... Arguments>
void run_asked(StandIn& stand_in, Packet& request, Packet& result) {
  std::tuple<Arguments...> arguments{request.take<Arguments>()...};
  const auto act = [&](Arguments&... given) { return Action{}(stand_in, given...); };
  if constexpr (std::is_void_v<decltype(std::apply(act, arguments))>) {
    std::apply(act, arguments);
  } else {
    result.put(std::apply(act, arguments));
  }
}

class RemoteDriver final : public detail::Driver {
 public:
  RemoteDriver(Driver& simulated, int socket) : placement_(simulated.placement()), socket_(socket) {
    adopt({simulated.world().group().id(), simulated.world().group().spec()});
  }

  // Runs `Action`, a lambda that captures nothing, on the rank's fiber.
  template <class Action, class... Arguments>
  auto ask(Action /*action*/, const Arguments&... arguments) {
    Packet request;
    memory_.put_changes(request);
    request.put(Thunk{&run_asked<Action, Arguments...>}, arguments...);
    request.send(socket_);
    std::optional<Packet> reply = Packet::receive(socket_);
    if (!reply) _exit(0);  // The run is over.
    memory_.take_changes(*reply);
    reply->take<Failure>().raise();
    using Returned = std::invoke_result_t<Action, StandIn&, Arguments&...>;
    if constexpr (!std::is_void_v<Returned>) return reply->take<Returned>();
  }
  template <auto method, class... Arguments>
  auto forward(const Arguments&... arguments) {
    return ask([](StandIn& on, auto&... given) { return (on.driver.*method)(given...); }, arguments...);
  }

  [[nodiscard]] const detail::Placement& placement() const override { return placement_; }
  [[nodiscard]] bool is_simulated() const override { return true; }
  [[nodiscard]] std::span<const Choice> planned() const override { return {}; }

  Membership& world() override { return memberships_.front(); }
  Membership& join_group(const detail::GroupSpec& spec, const Site& site) override {
    const auto join = [](StandIn& on, auto&... given) { return on.joined(&on.driver.join_group(given...)); };
    return *adopt(ask(join, spec, site));
  }
  Membership* split(Membership& parent, int color, int key, const Site& site) override {
    const auto split = [](StandIn& on, int group, auto&... given) {
      return on.joined(on.driver.split(*on.groups.at(group), given...));
    };
    return adopt(ask(split, parent.group().id(), color, key, site));
  }

  Ticket submit(const Request& request, Mode mode) override { return submit_all({&request, 1}, mode); }
  Ticket submit_batch(std::span<const Request> requests) override { return submit_all(requests, {}); }
  void wait(Ticket ticket, const Site& site) override { forward<&Driver::wait>(ticket, site); }
  void synchronize(Ticket ticket, const Site& site) override { forward<&Driver::synchronize>(ticket, site); }
  void synchronize_device(int device, const Site& site) override {
    forward<&Driver::synchronize_device>(device, site);
  }
  bool reached(Ticket ticket, const Site& site) override { return forward<&Driver::reached>(ticket, site); }
  bool settle(Ticket ticket, const Site& site) override { return forward<&Driver::settle>(ticket, site); }
  void select_stream(int device, std::int64_t stream) override {
    forward<&Driver::select_stream>(device, stream);
  }
  Ticket record_event(int device) override { return forward<&Driver::record_event>(device); }

  std::shared_ptr<detail::Memory> allocate(std::size_t bytes, int device, bool shape_only) override {
    return memory_.allocate(bytes, device, shape_only);
  }
  void access(const Buffer& buffer, Access how, const Site& site) override {
    ask([](StandIn& on, auto& name, auto&... given) { on.driver.access(on.memory.buffer(name), given...); },
        memory_.name_of(&buffer), how, site);
  }
  void read(const Buffer& buffer, std::byte* values, const Site& site) override {
    const auto read = [](StandIn& on, const BufferName& name, const Site& at) {
      std::string bytes(name.count * size_of(name.dtype), '\0');
      on.driver.read(on.memory.buffer(name), reinterpret_cast<std::byte*>(bytes.data()), at);
      return bytes;
    };
    std::ranges::copy(ask(read, memory_.name_of(&buffer), site), reinterpret_cast<char*>(values));
  }
  void write(const Buffer& buffer, const std::byte* values, const Site& site) override {
    const auto write = [](StandIn& on, const BufferName& name, const std::string& bytes, const Site& at) {
      on.driver.write(on.memory.buffer(name), reinterpret_cast<const std::byte*>(bytes.data()), at);
    };
    const auto* first = reinterpret_cast<const char*>(values);
    ask(write, memory_.name_of(&buffer), std::string{first, first + buffer.bytes()}, site);
  }
  void copy(const Buffer& source, const Buffer& destination, const Site& site) override {
    const auto copy = [](StandIn& on, auto& from, auto& to, const Site& at) {
      on.driver.copy(on.memory.buffer(from), on.memory.buffer(to), at);
    };
    ask(copy, memory_.name_of(&source), memory_.name_of(&destination), site);
  }
  void blend(const detail::Blend& weights, const Buffer& source, const Buffer& destination,
             const Site& site) override {
    const auto blend = [](StandIn& on, auto& how, auto& from, auto& to, const Site& at) {
      on.driver.blend(how, on.memory.buffer(from), on.memory.buffer(to), at);
    };
    ask(blend, weights, memory_.name_of(&source), memory_.name_of(&destination), site);
  }

  double now() override { return forward<&Driver::now>(); }
  void sleep(double seconds, const Site& site) override { forward<&Driver::sleep>(seconds, site); }
  void elapse(double seconds, const Site& site) override { forward<&Driver::elapse>(seconds, site); }
  Value vary(const Point& point, const Offer& offer, const Site& site) override {
    return forward<&Driver::vary>(point, offer, site);
  }
  void race(const Site& site) override { forward<&Driver::race>(site); }

  void store_set(std::string_view key, std::string_view value) override {
    forward<&Driver::store_set>(std::string{key}, std::string{value});
  }
  std::optional<std::string> store_get(std::string_view key, const Site& site) override {
    return forward<&Driver::store_get>(std::string{key}, site);
  }
  std::int64_t store_add(std::string_view key, std::int64_t amount) override {
    return forward<&Driver::store_add>(std::string{key}, amount);
  }
  void store_wait(std::string_view key, const Site& site) override {
    forward<&Driver::store_wait>(std::string{key}, site);
  }

  void drain() override { forward<&Driver::drain>(); }
  void report_replica(detail::Replica replica) override { forward<&Driver::report_replica>(replica); }

 private:
  Membership* adopt(RemoteGroup group) {
    if (group.id == no_group) return nullptr;
    return &memberships_.emplace_back(groups_.emplace_back(group.id, std::move(group.spec)), placement_.rank);
  }

  Ticket submit_all(std::span<const Request> requests, std::optional<Mode> mode) {
    std::vector<RemoteRequest> asked;
    for (const Request& one : requests) {
      asked.push_back({.group = one.membership->group().id(),
                       .call = one.call,
                       .input = memory_.name_of(one.input),
                       .output = memory_.name_of(one.output),
                       .input_splits = {one.input_splits.begin(), one.input_splits.end()},
                       .output_splits = {one.output_splits.begin(), one.output_splits.end()}});
    }
    return ask([](StandIn& on, auto&... given) { return on.submit(given...); }, asked, mode);
  }

  detail::Placement placement_;
  int socket_;
  MemoryLender memory_;
  std::deque<detail::GroupInfo> groups_;
  std::deque<Membership> memberships_;
};

void run_in_process(const Loop& loop, Rank& rank, int socket) {
  RemoteDriver driver{rank.driver(), socket};
  const Failure end = Failure::of([&] { detail::run_rank(loop, driver, rank.parameters()); });
  driver.ask([](StandIn& on, const Failure& failure) { on.end = failure; }, end);
}

void stand_in_for_process(const Loop& loop, Rank& rank) {
  Child process{[&](Channel& channel) { run_in_process(loop, rank, channel.descriptor()); }, true};
  const int socket = process.channel().descriptor();
  StandIn stand_in{rank.driver()};
  while (!stand_in.end) {
    std::optional<Packet> request = Packet::receive(socket);
    if (!request) throw std::runtime_error{"its process died"};
    stand_in.memory.take_changes(*request);
    Packet result;
    const Failure failure = Failure::of([&] { request->take<Thunk>()(stand_in, *request, result); });
    Packet reply;
    stand_in.memory.put_changes(reply);
    reply.put(failure);
    reply.put_all_of(result);
    reply.send(socket);
  }
  stand_in.end->raise();
}

}  // namespace

Loop with_a_process_per_rank(const Loop& loop) {
  Loop apart = loop;
  apart.body = [loop](Rank& rank) { stand_in_for_process(loop, rank); };
  return apart;
}

}  // namespace hangfuzz::fuzz
