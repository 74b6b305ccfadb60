// Internal: the time limits that a job's environment sets.
#pragma once

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "doppio/base/error.h"

namespace doppio::internal {

// None if the variable is not set. It may be "inf".
inline std::optional<double> SecondsInEnvironment(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  const char* end = text + std::strlen(text);
  double seconds = 0;
  Require(std::from_chars(text, end, seconds).ptr == end && seconds > 0,
          "{} is '{}', but must be a number of seconds", variable, text);
  return seconds;
}

}  // namespace doppio::internal
