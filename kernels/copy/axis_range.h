// Copies between a tensor and a part of it on the calling thread, with nothing to prepare. It is
// for the operators that learn their shapes only as they run.
#pragma once

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::ops {

// The positions from `start` to `start + size` along one axis of a tensor in the CPU's memory.
struct AxisRange {
  TensorSpec spec;  // Of the whole tensor.
  int axis;
  int64_t start;
  int64_t size = 1;

  void Read(const void* whole, void* part) const {
    ForEachRun([&](size_t in_whole, size_t in_part, int64_t count) {
      internal::CopyElements(spec.dtype, static_cast<const std::byte*>(whole) + in_whole, count,
                             static_cast<std::byte*>(part) + in_part);
    });
  }

  void Write(const void* part, void* whole) const {
    ForEachRun([&](size_t in_whole, size_t in_part, int64_t count) {
      internal::CopyElements(spec.dtype, static_cast<const std::byte*>(part) + in_part, count,
                             static_cast<std::byte*>(whole) + in_whole);
    });
  }

  // Calls `copy` with the offsets in bytes, and the number of elements, of each contiguous run.
  void ForEachRun(const auto& copy) const {
    if (size == 0 || spec.shape.elements() == 0) return;
    const int64_t outer = spec.shape.Before(axis).elements();
    const int64_t inner = spec.shape.From(axis + 1).elements();
    const size_t step = inner * SizeOf(spec.dtype);
    for (int64_t i = 0; i < outer; ++i)
      copy((i * spec.shape[axis] + start) * step, i * size * step, size * inner);
  }
};

// `shape` without an axis, and with a new one.
inline Shape WithoutAxis(const Shape& shape, int axis) {
  return shape.Before(axis).Append(shape.From(axis + 1));
}
inline Shape WithNewAxis(const Shape& shape, int axis, int64_t size) {
  return shape.Before(axis).Append({size}).Append(shape.From(axis));
}

}  // namespace doppio::ops
