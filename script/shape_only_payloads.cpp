#include "hangfuzz/script/shape_only_payloads.hpp"

#include <utility>

namespace hangfuzz::script {

ShapeOnlyPayloads::Payload& ShapeOnlyPayloads::own(std::int64_t number) {
  std::shared_ptr<Payload>& payload = own_[number];
  if (!payload) payload = std::make_shared<Payload>();
  return *payload;
}

void ShapeOnlyPayloads::post(std::int64_t number, std::string_view text) {
  own(number) = {.text = std::string{text}};
}

void ShapeOnlyPayloads::join(std::int64_t call, std::int64_t number, const detail::Request& request,
                             std::function<void()> fill) {
  const auto& group = request.membership->group();
  const Call& made = request.call;
  Route route{group.id(), no_rank, no_rank, 0};
  auto members = static_cast<std::size_t>(group.size());
  auto place = static_cast<std::size_t>(request.membership->index());
  if (!is_collective(made.op)) {
    const bool sends = made.op == Op::send;
    route = {group.id(), sends ? rank_ : made.peer, sends ? made.peer : rank_,
             made.device == host_device ? made.tag : 0};  // NCCL ignores tags.
    members = 2;
    place = sends ? 0 : 1;
  }
  const auto found =
      open_.try_emplace({route, counts_[{route, place}]++}, std::make_shared<Exchange>()).first;
  const std::shared_ptr<Exchange> exchange = found->second;
  exchange->payloads.resize(members);
  if (++exchange->joined == members) open_.erase(found);

  if (Payload& payload = own(number); payload.text.empty()) payload.fill = std::move(fill);
  exchange->payloads[place] = own_[number];
  joined_.emplace(call, Joined{number, place, exchange});
}

void ShapeOnlyPayloads::await_others(const std::function<bool(std::int64_t)>& is_done) {
  std::vector<std::shared_ptr<Payload>> late;
  for (const auto& [call, joined] : joined_) {
    if (!is_done(call)) continue;
    for (const std::shared_ptr<Payload>& payload : joined.exchange->payloads) {
      if (payload && payload->fill && payload != joined.exchange->payloads[joined.place])
        late.push_back(payload);
    }
  }
  for (const std::shared_ptr<Payload>& payload : late) {
    if (payload->fill) std::exchange(payload->fill, nullptr)();
  }
}

std::size_t ShapeOnlyPayloads::deliver(std::int64_t call, Message& message) {
  const auto [first, last] = joined_.equal_range(call);
  for (auto entry = first; entry != last; ++entry) {
    const Joined& joined = entry->second;
    std::string field = std::to_string(joined.number) + ' ' + std::to_string(joined.place);
    for (const std::shared_ptr<Payload>& payload : joined.exchange->payloads) {
      field += ' ';
      if (payload) field += payload->text;
    }
    message.add(field);
    // A rank that ran ahead may compute its input only on this message, and the others still need it.
    if (!own(joined.number).text.empty()) own_.erase(joined.number);
  }
  return joined_.erase(call);
}

}  // namespace hangfuzz::script
