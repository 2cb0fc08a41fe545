#include "hangfuzz/trace/site.hpp"

#include <mutex>
#include <set>

namespace hangfuzz {

std::string to_string(const Site& site) {
  return site.known() ? std::string{site.file} + ":" + std::to_string(site.line) : std::string{};
}

bool same_line(const Site& left, const Site& right) {
  return left.line == right.line && (left.file == right.file || std::string_view{left.file} == right.file);
}

const char* intern(std::string_view text) {
  if (text.empty()) return "";
  static std::mutex mutex;
  // Never destroyed: sites are still read while the process exits.
  static auto* const texts = new std::set<std::string, std::less<>>;
  const std::scoped_lock lock{mutex};
  auto found = texts->find(text);
  if (found == texts->end()) found = texts->emplace(text).first;
  return found->c_str();
}

}  // namespace hangfuzz
