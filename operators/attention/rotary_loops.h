// The CPU's loop body of RotaryEmbedding. The CUDA kernel takes its sizes and strides.
#pragma once

#include "doppio/kernels/formula/formula.h"

namespace doppio::ops::formula {

// (X, cos, sin) -> (Y), for one row. Y is dense, and the rows of the others are found by strides.
struct RotateRow {
  static constexpr int kMaxAxes = 15;

  // Those of X, cos and sin.
  using Offsets = std::array<int64_t, 3>;
  struct Axis {
    int64_t size;
    Offsets strides;
  };

  void operator()(const Arrays& io, int64_t row) const {
    float* const y = io.out(0) + row * width;
    Offsets at = first;
    for (int axis = 0; axis < rank; row /= axes[axis].size, ++axis) {
      for (int i = 0; i < 3; ++i) at[i] += row % axes[axis].size * axes[axis].strides[i];
    }
    const float* const x = io.in(0) + at[0];
    const float* const cos = io.in(1) + at[1];
    const float* const sin = io.in(2) + at[2];
    interleaved ? Rotate<2>(x, cos, sin, 1, y) : Rotate<1>(x, cos, sin, pairs, y);
    for (int64_t i = 2 * pairs; i < width; ++i) y[i] = x[i];
  }

  // Pair i is the elements at kStep * i and `gap` later.
  template <int64_t kStep>
  void Rotate(const float* x, const float* cos, const float* sin, int64_t gap, float* y) const {
    const int64_t count = pairs;
    const int64_t step = angle_per_element ? kStep : 1;
    const int64_t second = angle_per_element ? gap : 0;
#ifndef __CUDACC__
#pragma omp simd
#endif
    for (int64_t i = 0; i < count; ++i) {
      const float a = x[kStep * i];
      const float b = x[kStep * i + gap];
      y[kStep * i] = a * cos[step * i] - b * sin[step * i];
      y[kStep * i + gap] = b * cos[step * i + second] + a * sin[step * i + second];
    }
  }

  int64_t width;
  int64_t pairs;
  bool interleaved;
  // cos and sin have a value for each element of a pair, and not one for both.
  bool angle_per_element;
  Offsets first;
  // Those before the last, innermost first.
  int rank;
  Axis axes[kMaxAxes];
};

}  // namespace doppio::ops::formula
