// Values that index memory, on any device.
#pragma once

#include <cstdint>

namespace doppio::ops {

// Indices and labels come as int32 or int64.
struct IndexType {
  constexpr int64_t At(const void* indices, int64_t position) const {
    return wide ? At<int64_t>(indices, position) : At<int32_t>(indices, position);
  }

  bool wide;

 private:
  template <class T>
  static constexpr int64_t At(const void* indices, int64_t position) {
    return static_cast<const T*>(indices)[position];
  }
};

constexpr bool InRange(int64_t index, int64_t size) { return index >= 0 && index < size; }

}  // namespace doppio::ops
