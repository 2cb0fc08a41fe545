// A call on shape-only tensors moves no values. Each member posts a short description of its input in their
// place (hangfuzz/_shrink/shape_only_payloads.py), and gets the others' when the call completes.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/loop/membership.hpp"
#include "hangfuzz/script/channel.hpp"

namespace hangfuzz::script {

// One rank's payloads.
class ShapeOnlyPayloads {
  struct Payload {
    std::string text{};
    std::function<void()> fill{};  // Set while its rank has yet to compute the input.
  };
  struct Exchange {
    std::vector<std::shared_ptr<Payload>> payloads{};  // By member; or the sender's, then the receiver's.
    std::size_t joined = 0;
  };
  using Route = std::tuple<int, int, int, int>;  // The group; and the sender, receiver and tag of a transfer.

 public:
  // The run's exchanges that some member has yet to join.
  using Open = std::map<std::pair<Route, std::uint64_t>, std::shared_ptr<Exchange>>;

  ShapeOnlyPayloads(Open& open, int rank) : open_(open), rank_(rank) {}

  void post(std::int64_t number, std::string_view text);
  // Payload `number` travels with a request of the submission `call`. `fill` has the process post it.
  void join(std::int64_t call, std::int64_t number, const detail::Request& request,
            std::function<void()> fill);
  // Has the other members post what is missing from the calls that `is_done`. It may re-enter this rank.
  void await_others(const std::function<bool(std::int64_t)>& is_done);
  [[nodiscard]] bool travel_with(std::int64_t call) const { return joined_.contains(call); }
  // Adds a field for each payload of a completed call: its number, its place, and the texts of all members.
  std::size_t deliver(std::int64_t call, Message& message);

 private:
  struct Joined {
    std::int64_t number;
    std::size_t place;
    std::shared_ptr<Exchange> exchange;
  };

  Payload& own(std::int64_t number);

  Open& open_;
  int rank_;
  std::map<std::pair<Route, std::size_t>, std::uint64_t> counts_;  // By route and place.
  std::map<std::int64_t, std::shared_ptr<Payload>> own_;           // By number.
  std::multimap<std::int64_t, Joined> joined_;                     // By call.
};

}  // namespace hangfuzz::script
