// Copying elements to other places: transposes, slices and repeats are all this, with other
// strides.
#pragma once

#include "doppio/operators/common/walk.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct Rearrangement {
  DType dtype;
  // Outermost first. stride_a is the source's, and stride_b the target's.
  std::vector<WalkAxis> axes;
  // The first element of each.
  int64_t from = 0;
  int64_t to = 0;

  // Every element to its own place, as a start for the others.
  static Rearrangement Of(DType dtype, const Shape& shape) {
    return Between(dtype, shape, shape, shape);
  }
  // The corner of the size `part` of one tensor, to that of another.
  static Rearrangement Between(DType dtype, const Shape& part, const Shape& source,
                               const Shape& target);
  // Axis i of the result is axis order[i] of `shape`.
  static Rearrangement Permuting(DType dtype, const Shape& shape, const Integers& order);

  int64_t elements() const;
  // With the fewest axes, and at least one.
  Rearrangement Merged() const;
  // From the target back to the source.
  Rearrangement Reversed() const;
  bool IsPlainCopy() const;
};

// (source) -> (target), for a merged one.
Kernel PrepareRearrangement(const Rearrangement& plan, const CpuDevice&);
Kernel PrepareRearrangement(const Rearrangement& plan, const CudaDevice& gpu);

}  // namespace doppio::ops
