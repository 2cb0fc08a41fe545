#include "hangfuzz/sandbox/recording.hpp"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>

#include "hangfuzz/sandbox/supervisor.hpp"

namespace hangfuzz::sandbox {

Recording::Recording() {
  try {
    std::string path = std::filesystem::temp_directory_path() / "hangfuzz-recording-XXXXXX";
    file_ = Descriptor{mkostemp(path.data(), O_CLOEXEC)};
    checked(unlink(path.c_str()));
  } catch (const std::system_error& error) {
    throw Unavailable{std::string{"cannot keep downloads in the temporary directory: "} + error.what()};
  }
  environment_ =
      "HANGFUZZ_RECORDING=/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file_.get());
}

void Recording::begin_run() const {
  char runs = 0;
  checked(pread(file_.get(), &runs, 1, 0));
  runs = runs == 0 ? 1 : 2;
  checked(pwrite(file_.get(), &runs, 1, 0));
}

}  // namespace hangfuzz::sandbox
