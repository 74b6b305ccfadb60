#include "doppio/kernels/copy/rearrange.h"

#include <cassert>

namespace doppio::ops {

Strides StridesOf(const Shape& shape) {
  Strides strides = {};
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; stride *= shape[axis--]) strides[axis] = stride;
  return strides;
}

Rearrangement Rearrangement::Slicing(DType dtype, const Shape& source, const Shape& part) {
  const Strides from = StridesOf(source);
  const Strides to = StridesOf(part);
  Rearrangement copy = {dtype, std::vector<WalkAxis>(part.rank())};
  for (int i = 0; i < part.rank(); ++i) copy.axes[i] = {part[i], from[i], to[i]};
  return copy;
}

Rearrangement Rearrangement::Permuting(DType dtype, const Shape& shape,
                                       const std::vector<int64_t>& order) {
  const Strides from = StridesOf(shape);
  Rearrangement copy = {dtype, std::vector<WalkAxis>(order.size())};
  int64_t to = 1;
  for (size_t i = order.size(); i-- > 0; to *= copy.axes[i].size)
    copy.axes[i] = {shape[static_cast<int>(order[i])], from[order[i]], to};
  return copy;
}

Shape Rearrangement::shape() const {
  std::array<int64_t, Shape::kMaxRank> sizes;
  assert(axes.size() <= sizes.size());
  std::ranges::transform(axes, sizes.begin(), &WalkAxis::size);
  return Shape(std::span(sizes).first(axes.size()));
}

int64_t Rearrangement::elements() const {
  int64_t count = 1;
  for (const WalkAxis& axis : axes) count *= axis.size;
  return count;
}

Rearrangement Rearrangement::Merged() const {
  if (elements() == 0) return {dtype, {{0, 1, 1}}};
  Rearrangement merged = {dtype, {}, from, to};
  merged.axes.reserve(axes.size());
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
