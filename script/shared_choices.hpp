// What the ranks of one run settle behind the script's back, so that they are varied and shortened alike.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "hangfuzz/loop/rank.hpp"
#include "hangfuzz/script/channel.hpp"

namespace hangfuzz::script {

// hangfuzz/_launch/simulated_driver.py is the other end.
class SharedChoices {
 public:
  struct Visit {
    Value value;
    bool is_real;
  };
  Visit vary(Rank& rank, const Site& site, Message& request);
  // Whether some point of the script's has got another value than its real one.
  [[nodiscard]] bool varied() const { return varied_; }
  // The value that the first rank to use a key gave.
  Message first(Message& request);
  // The values of all the ranks that can come with a key while this one waits.
  Message gather(Rank& rank, const Site& site, Message& request);

 private:
  struct Decision {
    int rank;
    Value value;
  };
  // By point and contents, so that data which several ranks hold alike is varied alike.
  std::unordered_map<std::string, Decision> decisions_;
  std::unordered_map<std::string, std::string> firsts_;
  std::unordered_map<std::string, std::shared_ptr<Message>> gatherings_;
  bool varied_ = false;
};

}  // namespace hangfuzz::script
