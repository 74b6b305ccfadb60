// Internal: exported nets compute with shapes. So inferring shapes computes *short lists* too: the
// tensors that are small enough to hold a shape, or something made from one.
#pragma once

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

inline bool IsShortList(const TensorSpec& spec) {
  const bool integers = spec.dtype == DType::kInt32 || spec.dtype == DType::kInt64;
  return spec.shape.elements() <= Shape::kMaxRank &&
         (integers || (spec.shape.rank() <= 1 && !spec.cpu_only()));
}

}  // namespace doppio::internal
