#pragma once

#include <cstddef>
#include <cstdint>

namespace doppio::ops {

// Copies one element of 1, 2, 4 or 8 bytes, on any device.
constexpr void CopyElement(size_t bytes, const void* source, int64_t from, void* target,
                           int64_t to) {
  const auto copy = [&]<class T>(T) {
    if (bytes == sizeof(T)) static_cast<T*>(target)[to] = static_cast<const T*>(source)[from];
  };
  copy(uint32_t{});
  copy(uint64_t{});
  copy(uint16_t{});
  copy(uint8_t{});
}

}  // namespace doppio::ops
