#include "hangfuzz/dumps/inputs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <charconv>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "hangfuzz/dumps/opcodes.hpp"
#include "hangfuzz/trace/files.hpp"
#include "hangfuzz/trace/json.hpp"
#include "hangfuzz/trace/limits.hpp"

namespace hangfuzz::dumps {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view digits = "0123456789";

// A dump does not say whose it is. PyTorch ends the file's name with the rank.
int rank_in(const fs::path& path) {
  std::string name = path.filename().string();
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  auto start = name.rfind("rank");
  if (start != std::string::npos) start = name.find_first_not_of("_-=. ", start + 4);
  if (start == std::string::npos || digits.find(name[start]) == std::string_view::npos) {
    const auto last = name.find_last_of(digits);
    if (last == std::string::npos) {
      throw BadInput{
          "a dump does not record its rank, so the file's name must end in it, as in 'trace_rank_3'"};
    }
    start = name.find_last_not_of(digits, last) + 1;
  }
  int rank = limits::ranks;
  std::from_chars(name.data() + start, name.data() + name.size(), rank);
  if (rank >= limits::ranks) {
    throw BadInput{fmt::format("the rank in its name is past the limit of {} ranks", limits::ranks)};
  }
  return rank;
}

enum class Form : std::uint8_t { pickle, json };

Form form_of(std::string_view start) {
  if (start.empty()) throw NotADump{"it is empty"};
  if (static_cast<Opcode>(start.front()) == Opcode::proto) return Form::pickle;
  const auto first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (first != std::string_view::npos && start[first] == '{') return Form::json;
  throw NotADump{"it is neither a pickle nor a JSON object"};
}

struct Candidate {
  fs::path path{};
  bool named = false;  // By the user, not found in a folder.
  std::variant<std::monostate, Dump, Record> contents{};
  std::string problem{};
  bool refused = false;
};

void add_folder(const fs::path& folder, std::vector<Candidate>& candidates) {
  std::vector<fs::path> files;
  std::error_code error;
  fs::recursive_directory_iterator entry{folder, fs::directory_options::skip_permission_denied, error};
  for (std::size_t seen = 0; !error && entry != fs::recursive_directory_iterator{}; entry.increment(error)) {
    if (++seen > max_files) {
      throw BadInput{fmt::format("'{}' holds more files than the limit of {}", folder.string(), max_files)};
    }
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored)) {
      files.push_back(entry->path());
    }
  }
  if (error) throw BadInput{fmt::format("cannot read '{}': {}", folder.string(), error.message())};
  std::ranges::sort(files);
  for (fs::path& file : files) candidates.push_back({.path = std::move(file)});
}

// A folder may hold checkpoints and logs of any size, so their first bytes decide.
std::string read_found(const fs::path& path) {
  std::string start(64, '\0');
  std::ifstream file{path, std::ios::binary};
  if (!file) throw NotADump{"it cannot be opened"};
  start.resize(static_cast<std::size_t>(file.read(start.data(), std::ssize(start)).gcount()));
  form_of(start);
  try {
    return read_file(path, limits::document_bytes);
  } catch (const BadInput& error) {
    throw NotADump{error.what()};
  }
}

// Returns the number of entries.
std::size_t load(Candidate& candidate) {
  std::string bytes;
  bool opened = false;
  try {
    bytes = candidate.named ? read_file(candidate.path, limits::document_bytes) : read_found(candidate.path);
    opened = true;
    std::visit([&](auto&& contents) { candidate.contents = std::forward<decltype(contents)>(contents); },
               parse_input(candidate.path, std::move(bytes)));
  } catch (const std::exception& error) {
    candidate.refused = candidate.named || dynamic_cast<const NotADump*>(&error) == nullptr;
    candidate.problem = candidate.refused && opened ? fmt::format("cannot read '{}' as a dump: {}",
                                                                  candidate.path.string(), error.what())
                                                    : error.what();
  }
  const auto* dump = std::get_if<Dump>(&candidate.contents);
  return dump == nullptr ? 0 : dump->events.size();
}

void load_all(std::vector<Candidate>& candidates) {
  constexpr std::size_t max_threads = 8;
  std::atomic<std::size_t> next{0};
  std::atomic<std::size_t> entries{0};
  const auto work = [&] {
    for (std::size_t at = next++; at < candidates.size(); at = next++) {
      if ((entries += load(candidates[at])) > max_entries || candidates[at].refused) next = candidates.size();
    }
  };
  {
    const auto threads =
        std::min<std::size_t>({std::thread::hardware_concurrency(), max_threads, candidates.size()});
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < threads) helpers.emplace_back(work);
    work();
  }
  if (entries > max_entries) {
    throw BadInput{fmt::format("the dumps hold more entries than the limit of {}", max_entries)};
  }
}

}  // namespace

std::variant<Dump, Record> parse_input(const fs::path& path, std::string bytes) {
  Tree tree;
  if (form_of(bytes) == Form::pickle) {
    tree = read_pickle(std::move(bytes));
  } else {
    tree = read_json(bytes);
    if (tree.text(tree.find(tree.root, "hangfuzz")) == "trace")
      return Record{path.string(), from_record(bytes)};
  }
  Dump dump = read_dump(tree);
  dump.path = path.string();
  dump.rank = rank_in(path);
  return dump;
}

Inputs read_inputs(std::span<const fs::path> paths) {
  std::vector<Candidate> candidates;
  for (const fs::path& path : paths) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      add_folder(path, candidates);
    } else {
      candidates.push_back({.path = path, .named = true});
    }
  }
  load_all(candidates);

  Inputs inputs;
  for (Candidate& candidate : candidates) {
    if (candidate.refused) throw BadInput{candidate.problem};
    if (auto* dump = std::get_if<Dump>(&candidate.contents)) {
      inputs.dumps.push_back(std::move(*dump));
    } else if (auto* record = std::get_if<Record>(&candidate.contents)) {
      inputs.records.push_back(std::move(*record));
    } else {
      inputs.skipped.push_back(fmt::format("'{}' ({})", candidate.path.string(), candidate.problem));
    }
  }
  return inputs;
}

}  // namespace hangfuzz::dumps
