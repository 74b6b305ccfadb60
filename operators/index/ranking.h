// One order for numbers of every type and on every device, so that sorting is compiled only once.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace doppio::ops {

// Keys compare as their numbers do. Both zeros have the same, and every NaN has the greatest.
template <class T>
constexpr int64_t SortKey(T value) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    if (value != value) return kMax;
    const auto bits = std::bit_cast<int64_t>(static_cast<double>(value));
    return bits < 0 ? -(bits & kMax) : bits;
  }
}

// Sorts from the greatest key down. A tie goes to the earlier position.
struct alignas(16) Ranked {
  int64_t key;
  int64_t position;

  constexpr bool operator<(const Ranked& other) const {
    return key != other.key ? key > other.key : position < other.position;
  }
};

}  // namespace doppio::ops
