#include "hangfuzz/python/parcels.hpp"

#include <utility>

namespace hangfuzz::python {

Parcels::Parcel& Parcels::own(std::int64_t number) {
  std::shared_ptr<Parcel>& parcel = own_[number];
  if (!parcel) parcel = std::make_shared<Parcel>();
  return *parcel;
}

void Parcels::post(std::int64_t number, std::string_view text) { own(number) = {.text = std::string{text}}; }

void Parcels::join(std::int64_t call, std::int64_t number, const detail::Request& request,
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
  exchange->parcels.resize(members);
  if (++exchange->joined == members) open_.erase(found);

  if (Parcel& parcel = own(number); parcel.text.empty()) parcel.fill = std::move(fill);
  exchange->parcels[place] = own_[number];
  joined_.emplace(call, Joined{number, place, exchange});
}

void Parcels::await_others(const std::function<bool(std::int64_t)>& is_done) {
  std::vector<std::shared_ptr<Parcel>> late;
  for (const auto& [call, joined] : joined_) {
    if (!is_done(call)) continue;
    for (const std::shared_ptr<Parcel>& parcel : joined.exchange->parcels) {
      if (parcel && parcel->fill && parcel != joined.exchange->parcels[joined.place]) late.push_back(parcel);
    }
  }
  for (const std::shared_ptr<Parcel>& parcel : late) {
    if (parcel->fill) std::exchange(parcel->fill, nullptr)();
  }
}

std::size_t Parcels::deliver(std::int64_t call, Message& message) {
  const auto [first, last] = joined_.equal_range(call);
  for (auto entry = first; entry != last; ++entry) {
    const Joined& joined = entry->second;
    std::string field = std::to_string(joined.number) + ' ' + std::to_string(joined.place);
    for (const std::shared_ptr<Parcel>& parcel : joined.exchange->parcels) {
      field += ' ';
      if (parcel) field += parcel->text;
    }
    message.add(field);
    // A rank that ran ahead may compute its input only on this message, and the others still need it.
    if (!own(joined.number).text.empty()) own_.erase(joined.number);
  }
  return joined_.erase(call);
}

}  // namespace hangfuzz::python
