#include "hangfuzz/loop/store.hpp"

#include "hangfuzz/loop/points.hpp"

namespace hangfuzz {

void Store::set(std::string_view key, std::string_view value, Site site) const {
  detail::offer_pause(*driver_, site);
  driver_->store_set(key, value);
}

std::string Store::get(std::string_view key, Site site) const {
  detail::offer_pause(*driver_, site);
  driver_->store_wait(key, site);
  return driver_->store_get(key, site).value_or("");
}

bool Store::contains(std::string_view key, Site site) const {
  detail::offer_pause(*driver_, site);
  return driver_->store_get(key, site).has_value();
}

std::int64_t Store::add(std::string_view key, std::int64_t amount, Site site) const {
  detail::offer_pause(*driver_, site);
  return driver_->store_add(key, amount);
}

}  // namespace hangfuzz
