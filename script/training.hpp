// Whether a script that set out to train ever ran its model.
#pragma once

#include <string>
#include <vector>

#include "hangfuzz/loop/driver.hpp"
#include "hangfuzz/script/channel.hpp"

namespace hangfuzz::script {

class Training {
 public:
  // Each rank reports one of these two as it ends.
  void note_pass() { ran_ = true; }
  void note_none(Message& report);

  // Call it once all ranks have ended.
  void judge(detail::Simulation& simulation) const;

 private:
  bool ran_ = false;
  std::string built_;                    // What, and where. Empty if no rank set out to train.
  std::vector<std::string> tracebacks_;  // That the script printed and swallowed.
};

}  // namespace hangfuzz::script
