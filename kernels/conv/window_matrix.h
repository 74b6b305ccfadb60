// The forward pass as a matrix product: a row of A is a window of the staged images, a column of B
// is a filter, and a row of C is a pixel of Y.
#pragma once

#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/conv/staging.h"

namespace doppio::ops {

class WindowMatrix {
 public:
  static constexpr int64_t kMaxRows = 2 * kBlockRows;

  struct Operands {
    const float* x;  // Staged.
    const float* filters;
    int64_t group_elements;  // Of `filters`.
    Epilogue epilogue;
    float* y;
  };

  // Where some consecutive windows start, and where their results go.
  struct Block {
    int64_t rows;
    std::array<int64_t, kMaxRows> windows;
    std::array<int64_t, kMaxRows> results;  // Only the first is set if they are evenly spaced.
  };

  // For up to `images` images at a time.
  WindowMatrix(const Convolution& conv, const StagedImages& staged, int64_t images,
               const OutputStrides& y, Clamp clamp);

  // A segment is a pixel of the window, or a whole row of it where the kernel can take that.
  int64_t segments() const { return std::ssize(segments_); }
  int64_t segment_length() const { return segment_length_; }
  int64_t StartOf(int64_t window) const { return Odometer(axes_, window).a(); }

  // Those of the images from `first_image` on, which are staged at `x`.
  Operands OperandsOf(const Buffers& io, int64_t first_image, const float* x) const;

  // For an Operands::x that lacks the first `skipped` elements of the staged images.
  Block Locate(Interval windows, int64_t skipped = 0) const;

  // The block's windows as an A. `x` is the first channel that they read.
  GemmLhs LhsOf(const float* x, const Block& block) const {
    return {x, segment_length_, pitch_, block.windows.data(), step_, segments_};
  }

  // Computes these columns of one group, or all columns of several.
  void Multiply(GemmFunction multiply, const Operands& at, const Block& block, Interval groups,
                Interval columns) const;

 private:
  void FindAxes(const std::array<WalkAxis, 4>& all);
  void FindSegments(const std::vector<int64_t>& taps, int64_t width);
  void Scatter(const float* sums, int64_t columns, const Block& block, float* y) const;

  FilterLayout layout_;
  OutputStrides y_;
  Clamp clamp_;
  bool depthwise_;
  int64_t pitch_;  // From a window to the next in its line.
  // Over the pixels of Y, with a window's start and its result as the two operands.
  std::vector<WalkAxis> axes_;
  // Whether the results are evenly spaced rows, which the product can write.
  bool rows_in_place_;
  std::vector<int64_t> segments_;
  int64_t segment_length_;
  int64_t step_;
  TransposeFunction transpose_ = ChooseTranspose();
};

}  // namespace doppio::ops
