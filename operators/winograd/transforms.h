// Winograd's transforms of one square tile, for a strip of channels.
#pragma once

#include "doppio/operators/strips/strips.h"

namespace doppio::ops {

// Along a side of a tile.
constexpr int64_t kMaxPoints = 8;

// Strips in rows and columns.
template <class T>
struct StripGrid {
  T* first;
  int64_t row_stride;
  int64_t column_stride;
};

// Grids go by reference. Copying one reads it in other pieces than it was written in, and such a
// load waits for all earlier stores, of which many miss the cache.
using Transform = void (*)(const StripGrid<const float>& from, const StripGrid<float>& to);

// Between a tile of some side and one of `points`.
struct TransformPair {
  Transform evaluate;
  Transform gather;  // Its transpose.
};

struct Transforms {
  Transform interpolate;
  TransformPair filter;
  TransformPair output;
};

// `points` is 4, 6 or 8, and more than `kernel`, which is 3 or 5.
Transforms ChooseTransforms(int64_t points, int64_t kernel);

}  // namespace doppio::ops
