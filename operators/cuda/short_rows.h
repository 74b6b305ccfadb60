#pragma once

#include <cstddef>
#include <cstdint>

namespace doppio::ops::cuda {

// A thread holds this much of a short row in its registers, and a row has up to so many threads.
constexpr size_t kHeldBytes = 32;
constexpr int kWidestTeam = 512;

constexpr bool IsShortRow(int64_t length, size_t element_bytes) {
  return length <= static_cast<int64_t>(kWidestTeam * kHeldBytes / element_bytes);
}

}  // namespace doppio::ops::cuda
