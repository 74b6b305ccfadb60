#include <cstring>

#include "doppio/kernels/copy/short_rows.h"

namespace doppio::ops {
namespace {

// Takes the widest chunk that fits into a row. The last chunk may overlap its neighbour.
template <int64_t kChunk>
void CopyInChunks(const std::byte* from, int64_t from_stride, int64_t rows, int64_t row_bytes,
                  std::byte* to, int64_t to_stride) {
  if (row_bytes == kChunk) {
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(to + row * to_stride, from + row * from_stride, kChunk);
  } else if (row_bytes > kChunk) {
    const int64_t last = row_bytes - kChunk;
    for (int64_t row = 0; row < rows; ++row) {
      const std::byte* source = from + row * from_stride;
      std::byte* target = to + row * to_stride;
      for (int64_t i = 0; i < last; i += kChunk) std::memcpy(target + i, source + i, kChunk);
      std::memcpy(target + last, source + last, kChunk);
    }
  } else if constexpr (kChunk > 1) {
    CopyInChunks<kChunk / 2>(from, from_stride, rows, row_bytes, to, to_stride);
  }
}

}  // namespace

void CopyShortRows(const void* from, int64_t from_stride, int64_t rows, int64_t row_bytes, void* to,
                   int64_t to_stride) {
  CopyInChunks<32>(static_cast<const std::byte*>(from), from_stride, rows, row_bytes,
                   static_cast<std::byte*>(to), to_stride);
}

}  // namespace doppio::ops
