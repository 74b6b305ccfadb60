// The input of a direct convolution as its kernels read it: channels last, with the padding written
// out. Each window is then the same offsets from its own start.
#pragma once

#include "doppio/kernels/copy/transpose.h"
#include "doppio/kernels/layout/walk.h"
#include "doppio/kernels/layout/window.h"

namespace doppio::ops {

class StagedImages {
 public:
  // Pads may be negative.
  explicit StagedImages(const Window& window);

  // Whether the images are read in place, and need no buffer.
  bool in_place() const { return in_place_; }
  int64_t image_elements() const { return image_elements_; }
  size_t BufferBytes(int64_t images) const;

  // Returns the staged images. It uses all threads.
  const float* Stage(const float* x, int64_t images, float* buffer) const;

  // Writes only these elements of the staged images, which are whole pixels, on the calling thread.
  void StageRange(const float* x, Interval elements, float* to) const;
  // The longest range that this many consecutive windows can cover.
  int64_t ElementsUnder(int64_t windows) const;

  // Over the images and three spatial axes, with the windows' starts as the first operand.
  std::array<WalkAxis, 4> WindowAxes(int64_t images) const;
  // From a window's start to each of its pixels, in row-major order.
  std::vector<int64_t> TapOffsets() const;

 private:
  struct Axis {
    Extent source;
    // Windows or taps that lie far apart are copied one after the other, without what is between.
    bool gathered;
    int64_t size;
    int64_t step;  // In elements.

    int64_t WindowStep() const { return step * (gathered ? source.kernel : source.stride); }
    int64_t TapStep() const { return step * (gathered ? 1 : source.dilation); }
    // The position in the source, which may be in the padding.
    int64_t SourceOf(int64_t position) const;
  };

  void StageLine(const float* x, int64_t line, Interval pixels, float* to) const;

  std::array<Axis, 3> axes_;
  int64_t channels_;
  bool channels_last_;
  bool in_place_;
  int64_t image_elements_;
  TransposeFunction transpose_ = ChooseTranspose();
};

}  // namespace doppio::ops
