#include "hangfuzz/cli/cluster.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "hangfuzz/fuzz/interrupt.hpp"
#include "hangfuzz/real/launcher.hpp"
#include "hangfuzz/trace/hash.hpp"

namespace hangfuzz::cli {
namespace {

bool takes_shards(const Options& options) { return options.command == "fuzz" || options.command == "suite"; }

// The shell of `srun -n 8 --pty bash` has the variables of task 0 of 8, and no other task runs what is typed
// there. An srun started from it hands the first variable on, but gives its tasks no terminal.
bool is_in_srun_shell() {
  return std::getenv("SLURM_PTY_PORT") != nullptr &&
         Descriptor{::open("/dev/tty", O_RDONLY | O_CLOEXEC)}.is_open();
}

std::optional<real::Launch> place_among_shards() {
  auto place = real::find_place();
  return place && place->launcher == "srun" && is_in_srun_shell() ? std::nullopt : place;
}

void name_for(std::string& name, Shard shard) {
  std::filesystem::path path{name};
  if (name.empty() || name.starts_with("/dev/")) return;
  if (!path.has_filename()) path = path.parent_path();
  name = path.replace_filename(fmt::format("{}.{}-of-{}{}", path.stem().string(), shard.index, shard.count,
                                           path.extension().string()));
}

}  // namespace

void take_shard_from_launcher(Options& options) {
  if (!takes_shards(options) || !options.shard.empty()) return;
  Shard shard = real::find_array_task().value_or(Shard{});
  if (const auto place = place_among_shards()) {
    shard = {shard.index * place->world_size + place->rank, shard.count * place->world_size};
  }
  if (shard.count == 1) return;
  options.shard = fmt::format("{}/{}", shard.index, shard.count);
  reports::Outputs& files = options.outputs;
  for (auto* name : {&files.json, &files.junit, &files.sarif, &files.html, &files.perfetto, &files.dumps})
    name_for(*name, shard);
}

int run_beside_other_shards(const Options& options, const std::function<int()>& command) {
  using namespace std::chrono_literals;
  const auto place = takes_shards(options) ? place_among_shards() : std::nullopt;
  if (!place || place->world_size == 1) return command();

  // Each shard adds a byte to one file as it starts, and holds a shared lock on it while it works.
  const auto path =
      std::filesystem::path{options.cases} / fmt::format("{:016x}.shards", hash_text(place->job));
  std::error_code ignored;
  std::filesystem::create_directories(options.cases, ignored);
  const Descriptor file{::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)};
  if (::flock(file.get(), LOCK_SH) != 0 || ::write(file.get(), ".", 1) != 1) return command();
  const auto latest_start = std::chrono::steady_clock::now() + 10s;

  const int status = command();
  // An interrupt usually comes to all the shards, and the others need a moment to write their results.
  auto patience = 5000ms;
  for (constexpr auto pause = 20ms;; std::this_thread::sleep_for(pause)) {
    if (fuzz::interrupted()) patience -= pause;
    ::flock(file.get(), LOCK_UN);
    const bool all_started = ::lseek(file.get(), 0, SEEK_END) >= place->world_size ||
                             std::chrono::steady_clock::now() > latest_start;
    const bool all_ended = all_started && ::flock(file.get(), LOCK_EX | LOCK_NB) == 0;
    if (all_ended) std::filesystem::remove(path, ignored);
    if (all_ended || status == 0 || patience <= 0ms) return status;
  }
}

}  // namespace hangfuzz::cli
