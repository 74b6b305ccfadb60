// Pooling as the CPU kernels see it: rows along the last spatial axis, in either order.
#pragma once

#include "doppio/operators/pool/pool.h"

namespace doppio::ops {

// Tables for one spatial axis, so that the kernels neither clamp nor divide.
struct SlidingAxis : Extent {
  SlidingAxis(const Extent& extent, bool count_include_pad);

  std::vector<Interval> inputs_of;   // For each window, the real elements in it.
  std::vector<Interval> windows_of;  // For each element, the windows that hold it.
  std::vector<float> weight_of;      // For each window, this axis's factor of 1 / divisor.
};

// The image has the five axes that Window describes.
struct SlidingRows {
  explicit SlidingRows(const Pooling& pooling);

  bool max;
  int64_t planes;
  int64_t inner;
  SlidingAxis depth;
  SlidingAxis height;
  SlidingAxis width;

  // Counts through the rows of the input (&Extent::in) or of the output (&Extent::out).
  class Row {
   public:
    Row(const SlidingRows& rows, int64_t Extent::*size, int64_t index)
        : plane(index / (rows.depth.*size * rows.height.*size)),
          d(index / rows.height.*size % rows.depth.*size),
          h(index % rows.height.*size),
          depth_(rows.depth.*size),
          height_(rows.height.*size) {}

    void Advance() {
      if (++h < height_) return;
      h = 0;
      if (++d < depth_) return;
      d = 0;
      ++plane;
    }

    int64_t plane;
    int64_t d;
    int64_t h;

   private:
    int64_t depth_;
    int64_t height_;
  };

  int64_t RowCount(int64_t Extent::*size) const { return planes * depth.*size * height.*size; }
  int64_t RowLength(int64_t Extent::*size) const { return width.*size * inner; }
  int64_t RowOffset(int64_t Extent::*size, int64_t plane, int64_t d, int64_t h) const {
    return ((plane * depth.*size + d) * height.*size + h) * RowLength(size);
  }
};

}  // namespace doppio::ops
