// A strided copy. Transposes, slices and repeats differ only in their strides.
#pragma once

#include "doppio/kernels/layout/walk.h"
#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::ops {

// From one position to the next along each axis of a dense tensor, in elements.
using Strides = std::array<int64_t, Shape::kMaxRank>;
Strides StridesOf(const Shape& shape);

struct Rearrangement {
  DType dtype;
  // Outermost first. stride_a is the source's, and may be negative. stride_b is the target's.
  std::vector<WalkAxis> axes;
  // The offsets of the first element, in the source and in the target.
  int64_t from = 0;
  int64_t to = 0;

  // Copies a block of the size `part` from the start of `source` to a tensor of that size.
  static Rearrangement Slicing(DType dtype, const Shape& source, const Shape& part);
  // Axis i of the result is axis order[i] of `shape`.
  static Rearrangement Permuting(DType dtype, const Shape& shape,
                                 const std::vector<int64_t>& order);

  // The sizes of the axes.
  Shape shape() const;
  int64_t elements() const;
  // The same copy with neighbouring axes merged where possible. At least one axis is left.
  Rearrangement Merged() const;
  // From the target back to the source.
  Rearrangement Reversed() const;
  bool IsPlainCopy() const;
};

// (source) -> (target), for the result of Merged().
Kernel PrepareRearrangement(const Rearrangement& copy, const CpuDevice&);
Kernel PrepareRearrangement(const Rearrangement& copy, const CudaDevice& gpu);

}  // namespace doppio::ops
