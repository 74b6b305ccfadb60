#include "doppio/kernels/copy/rearrange.h"

namespace doppio::ops {

Rearrangement Rearrangement::Slicing(DType dtype, const Shape& source, const Shape& part) {
  Rearrangement copy = {dtype};
  for (int i = 0; i < part.rank(); ++i)
    copy.axes.push_back({part[i], source.From(i + 1).elements(), part.From(i + 1).elements()});
  return copy;
}

Rearrangement Rearrangement::Permuting(DType dtype, const Shape& shape,
                                       const std::vector<int64_t>& order) {
  Shape result;
  for (const int64_t axis : order) result = result.Append({shape[static_cast<int>(axis)]});
  Rearrangement copy = Slicing(dtype, result, result);
  for (size_t i = 0; i < order.size(); ++i)
    copy.axes[i].stride_a = shape.From(static_cast<int>(order[i]) + 1).elements();
  return copy;
}

int64_t Rearrangement::elements() const {
  int64_t count = 1;
  for (const WalkAxis& axis : axes) count *= axis.size;
  return count;
}

Rearrangement Rearrangement::Merged() const {
  if (elements() == 0) return {dtype, {{0, 1, 1}}};
  Rearrangement merged = {dtype, {}, from, to};
  for (const WalkAxis& axis : axes) {
    if (axis.size == 1) continue;
    WalkAxis* outer = merged.axes.empty() ? nullptr : &merged.axes.back();
    if (outer != nullptr && outer->stride_a == axis.stride_a * axis.size &&
        outer->stride_b == axis.stride_b * axis.size) {
      *outer = {outer->size * axis.size, axis.stride_a, axis.stride_b};
    } else {
      merged.axes.push_back(axis);
    }
  }
  if (merged.axes.empty()) merged.axes.emplace_back();
  return merged;
}

Rearrangement Rearrangement::Reversed() const {
  Rearrangement reversed = {dtype, axes, to, from};
  for (WalkAxis& axis : reversed.axes) std::swap(axis.stride_a, axis.stride_b);
  return reversed;
}

bool Rearrangement::IsPlainCopy() const {
  return dtype != DType::kString && from == 0 && to == 0 && axes.size() == 1 &&
         axes[0].stride_a == 1 && axes[0].stride_b == 1;
}

}  // namespace doppio::ops
