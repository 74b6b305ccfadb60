#pragma once

#include <limits>

namespace doppio::ops {

// Whether they can be the ends of a uniform distribution.
constexpr bool AreOrdered(float min, float max) {
  return std::numeric_limits<float>::lowest() <= min && min <= max &&
         max <= std::numeric_limits<float>::max();
}

}  // namespace doppio::ops
