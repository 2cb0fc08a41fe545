#include "hangfuzz/script/store.hpp"

#include <string>

namespace hangfuzz::script {

Message answer_store(Rank& rank, std::string_view verb, const Site& site, Message& request) {
  detail::Driver& driver = rank.driver();
  detail::Simulation& simulation = *driver.simulation();
  const std::string key{request.text()};
  Message answer;
  if (verb == "store.set") {
    driver.store_set(key, request.text());
  } else if (verb == "store.get") {
    if (const auto value = driver.store_get(key, site)) answer.add(*value);
  } else if (verb == "store.add") {
    answer.add(driver.store_add(key, request.number<std::int64_t>()));
  } else if (verb == "store.wait") {
    if (const auto patience = request.patience()) {
      answer.add(simulation.store_wait_for(key, *patience, site));
    } else {
      driver.store_wait(key, site);
      answer.add(true);
    }
  } else if (verb == "store.erase") {
    answer.add(simulation.store_erase(key));
  } else if (verb == "store.keys") {
    for (const std::string& found : simulation.store_keys()) {
      if (found.starts_with(key)) answer.add(found.substr(key.size()));
    }
  } else {
    Message::garbled();
  }
  return answer;
}

}  // namespace hangfuzz::script
