// What this machine has of what scripts need.
#pragma once

#include <string>
#include <vector>

namespace hangfuzz::script {

struct Part {
  std::string name{};
  bool usable = false;
  std::string detail{};  // Its version and place, or what is wrong.
};

struct Installation {
  Part python{"Python"};  // With this package in it.
  Part torch{"PyTorch"};
  Part torch_gloo{"PyTorch's Gloo"};
  Part torch_nccl{"PyTorch's NCCL"};
  Part sandbox{"file sandbox"};
  std::vector<Part> hooks{};      // What hangfuzz patches. One is not usable if it is needed and missing.
  std::string commands_folder{};  // Where that Python's packages put their commands.
};

// Starts the Python that would run a script, and asks it.
Installation inspect_installation();

}  // namespace hangfuzz::script
