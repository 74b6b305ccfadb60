#include "doppio/kernels/layout/walk.h"

#include <algorithm>

namespace doppio::ops {

std::vector<WalkAxis> MergedAxes(const Shape& full, const Shape& a, const Shape& b) {
  std::vector<WalkAxis> axes;
  int64_t inner_a = 1;
  int64_t inner_b = 1;
  for (int from_end = 1; from_end <= full.rank(); ++from_end) {
    const int64_t size = full[full.rank() - from_end];
    if (size == 1) continue;
    const auto next_stride = [&](const Shape& operand, int64_t& inner) -> int64_t {
      if (from_end > operand.rank() || operand[operand.rank() - from_end] == 1) return 0;
      const int64_t stride = inner;
      inner *= size;
      return stride;
    };
    const WalkAxis axis = {size, next_stride(a, inner_a), next_stride(b, inner_b)};
    if (!axes.empty() && (axis.stride_a == 0) == (axes.back().stride_a == 0) &&
        (axis.stride_b == 0) == (axes.back().stride_b == 0)) {
      axes.back().size *= size;
    } else {
      axes.push_back(axis);
    }
  }
  std::reverse(axes.begin(), axes.end());
  return axes;
}

BroadcastWalk::BroadcastWalk(const Shape& full, const Shape& a, const Shape& b)
    : elements(full.elements()), outer(MergedAxes(full, a, b)) {
  if (outer.empty()) return;
  row = outer.back();
  outer.pop_back();
}

}  // namespace doppio::ops
