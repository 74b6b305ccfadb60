// Pooling as the CPU kernels see it, in NCHW or NHWC. A row is the last spatial axis times `inner`.
#pragma once

#include "doppio/kernels/pool/pooling.h"

namespace doppio::ops {

// Tables for one spatial axis, so that the kernels neither clamp nor divide.
struct SlidingAxis : Extent {
  SlidingAxis(const Extent& extent, bool count_include_pad) : Extent(extent) {
    for (int64_t window = 0; window < out; ++window) {
      inputs_of.push_back(InputsOf(window));
      weight_of.push_back(1 / static_cast<float>(DivisorOf(window, count_include_pad)));
    }
    Interval windows = {0, 0};
    for (int64_t element = 0; element < in; ++element) {
      while (windows.end < out && inputs_of[windows.end].begin <= element) ++windows.end;
      while (windows.begin < windows.end && inputs_of[windows.begin].end <= element)
        ++windows.begin;
      windows_of.push_back(windows);
    }
  }

  std::vector<Interval> inputs_of;   // For each window, its elements without the padding.
  std::vector<Interval> windows_of;  // For each element, the windows that hold it.
  std::vector<float> weight_of;      // For each window, this axis's factor of 1 / divisor.
};

// The image has the five axes that Window describes.
struct SlidingRows {
  explicit SlidingRows(const Pooling& pooling)
      : max(pooling.max),
        planes(pooling.window.planes()),
        inner(pooling.window.inner()),
        depth(pooling.window.ThreeExtents()[0], pooling.count_include_pad),
        height(pooling.window.ThreeExtents()[1], pooling.count_include_pad),
        width(pooling.window.ThreeExtents()[2], pooling.count_include_pad) {}

  bool max;
  int64_t planes;
  int64_t inner;
  SlidingAxis depth;
  SlidingAxis height;
  SlidingAxis width;

  // Iterates over the rows of the input (&Extent::in) or of the output (&Extent::out).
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
