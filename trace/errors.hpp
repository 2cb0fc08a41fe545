#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "hangfuzz/trace/site.hpp"

namespace hangfuzz {

// Bad usage or input: the command ends with status 2. It may be thrown inside a rank too.
class BadInput : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A script's run will not fit as it is. The cause is the "size" of its model, its "length", a want of
// "memory", too few "ranks", or "shapes" that --shrink-model has changed.
class TooLarge : public BadInput {
 public:
  TooLarge(const std::string& message, std::string why, std::uint64_t steps_made = 0)
      : BadInput(message), cause(std::move(why)), steps(steps_made) {}
  std::string cause;
  std::uint64_t steps;
};

// Something that hangfuzz cannot simulate or do here: the run is inconclusive.
class Unsupported : public std::runtime_error {
 public:
  explicit Unsupported(const std::string& message, Site where = Site::unknown())
      : std::runtime_error(message), site(where) {}
  Site site;
};

// Public: a rank's error at a known line.
class RankError : public std::runtime_error {
 public:
  enum class About : std::uint8_t {
    communication,  // A call was misused, or the ranks disagree. Always a finding.
    other,          // After an injected fault, stopping with such an error counts as handling the fault.
    expected,       // The program refuses to go on, and is right to. Never a finding.
  };

  RankError(const std::string& message, Site where, About subject = About::communication)
      : std::runtime_error(message), site(where), about(subject) {}

  Site site;
  About about;
};

}  // namespace hangfuzz
