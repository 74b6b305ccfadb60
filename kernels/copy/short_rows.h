// Copies rows that are so short that a call of memcpy would cost more than the copy.
#pragma once

#include <cstddef>
#include <cstdint>

namespace doppio::ops {

constexpr int64_t kShortRowBytes = 128;

// On the calling thread. The strides count bytes. The two sides must not overlap.
void CopyShortRows(const void* from, int64_t from_stride, int64_t rows, int64_t row_bytes, void* to,
                   int64_t to_stride);

}  // namespace doppio::ops
