// A block for each row leaves most of a GPU idle if the rows are few. So a few long rows are split
// into *parts*, each with a block, and later launches combine what those found.
#pragma once

#include <algorithm>

#include "doppio/kernels/cuda/indexer.h"

namespace doppio::ops::cuda {

// The grid has exactly a block for each part along x, and the rows along y.
struct RowParts {
  // So that a block has a thread for each.
  static constexpr int kMaxCount = 256;

  // `launches` is how many the kernel takes if it splits the rows.
  static constexpr RowParts Of(int64_t rows, int64_t row_length, int launches,
                               int multiprocessors) {
    // A launch takes about as long as one block needs for this many elements.
    constexpr int64_t kLaunchCost = 8192;
    constexpr int64_t kShortestPart = 4096;
    constexpr int64_t kGranule = 1024;
    if (rows == 0 || rows > std::max(multiprocessors / 4, 3) || row_length < launches * kLaunchCost)
      return {1, row_length, row_length};
    const int64_t wanted = std::min({CeilDiv(int64_t{4} * multiprocessors, rows),
                                     row_length / kShortestPart, int64_t{kMaxCount}});
    const int64_t length = CeilDiv(row_length, wanted * kGranule) * kGranule;
    return {static_cast<int>(CeilDiv(row_length, length)), length, row_length};
  }

  constexpr int64_t Start(int64_t part) const { return part * length; }
  constexpr int64_t LengthOf(int64_t part) const {
    return part + 1 < count ? length : row_length - Start(part);
  }

  int count;
  int64_t length;  // Of all but the last.
  int64_t row_length;
};

}  // namespace doppio::ops::cuda
