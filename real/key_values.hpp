#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hangfuzz::real {

// The job's store, as a rank sees it. It does not depend on any communicator.
class KeyValues {
 public:
  virtual ~KeyValues() = default;
  virtual void set(const std::string& key, const std::string& value) = 0;
  virtual std::optional<std::string> find(const std::string& key) = 0;
  // Blocks until the key is set.
  virtual std::string await(const std::string& key) = 0;
  // Throws std::invalid_argument if the key holds anything but a whole number.
  virtual std::int64_t add(const std::string& key, std::int64_t amount) = 0;
};

}  // namespace hangfuzz::real
