#include "hangfuzz/script/shared_choices.hpp"

#include <fmt/core.h>

#include <cmath>

namespace hangfuzz::script {
namespace {

Value read_value(Message& message, std::string_view type) {
  if (type == "bool") return message.flag();
  if (type == "int") return message.number<std::int64_t>();
  return message.number<double>();
}

}  // namespace

SharedChoices::Visit SharedChoices::vary(Rank& rank, const Site& site, Message& request) {
  Point point{.name = intern(request.text()),
              .kind = intern(request.text()),
              .scope = request.flag() ? Scope::shared : Scope::local,
              .story = intern(request.text()),
              .assumption = intern(request.text())};
  const std::string_view type = request.text();
  const Offer offer{read_value(request, type), read_value(request, type), read_value(request, type)};
  const std::string_view contents = request.text();

  const std::string key = contents.empty() ? "" : fmt::format("{} {}", point.name, contents);
  const auto earlier = decisions_.find(key);
  const bool decided = earlier != decisions_.end();
  if (decided) point.owner = earlier->second.rank;
  Value value = rank.driver().vary(point, offer, site);
  if (!key.empty()) value = decisions_.try_emplace(key, rank.id(), value).first->second.value;
  varied_ = varied_ || value != offer.real;
  return {value, value == offer.real || std::isnan(as_number(value))};
}

Message SharedChoices::first(Message& request) {
  const std::string key{request.text()};
  return Message::of(firsts_.try_emplace(key, request.text()).first->second);
}

// The first rank to come back from its pause closes the gathering, so all who are in it get the same answer.
Message SharedChoices::gather(Rank& rank, const Site& site, Message& request) {
  const std::string key{request.text()};
  const auto values = gatherings_.try_emplace(key, std::make_shared<Message>()).first->second;
  values->add(request.text());
  rank.driver().simulation()->pause(site);
  std::erase_if(gatherings_, [&](const auto& open) { return open.second == values; });
  return *values;
}

}  // namespace hangfuzz::script
