// One thread for each output element. An element of dX gathers from the windows that contain it, so
// overlapping windows need no atomics and the sums are deterministic.
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/pool/pool_kernels.h"
#include "doppio/kernels/simd/folds.h"

namespace doppio::ops::cuda {
namespace {

using Box = std::array<Interval, 3>;

// Calls `visit(point)` over `box`, keeping the plane and channel of `point`.
template <class Visit>
__device__ __forceinline__ void ForEachIn(const Box& box, ImageIndexer::Point point,
                                          const Visit& visit) {
  for (point.d = box[0].begin; point.d < box[0].end; ++point.d) {
    for (point.h = box[1].begin; point.h < box[1].end; ++point.h) {
      for (point.w = box[2].begin; point.w < box[2].end; ++point.w) visit(point);
    }
  }
}

__device__ __forceinline__ Interval WindowsOf(const PoolGeometry& g, int axis, int64_t element) {
  const Extent& e = g.extents[axis];
  const int64_t padded = element + e.pad_begin;
  const int64_t begin =
      padded < e.kernel ? 0 : g.strides[axis].Divide(padded - e.kernel).quotient + 1;
  const int64_t end = g.strides[axis].Divide(padded).quotient + 1;
  return {begin, end < e.out ? end : e.out};
}

__device__ __forceinline__ float Divisor(const PoolGeometry& g, const ImageIndexer::Point& window) {
  return static_cast<float>(g.extents[0].DivisorOf(window.d, g.count_include_pad) *
                            g.extents[1].DivisorOf(window.h, g.count_include_pad) *
                            g.extents[2].DivisorOf(window.w, g.count_include_pad));
}

}  // namespace

void Pool(const Queue& queue, int64_t count, const PoolGeometry& g, const float* x, float* y) {
  ForEach(queue, count, [=] __device__(int64_t i) {
    using MaxOf = MinMaxOf<float, true>;
    const ImageIndexer::Point window = g.output.At(i);
    const Box box = {g.extents[0].InputsOf(window.d), g.extents[1].InputsOf(window.h),
                     g.extents[2].InputsOf(window.w)};
    float folded = g.max ? MaxOf::kIdentity : 0;
    ForEachIn(box, window, [&](const ImageIndexer::Point& point) {
      const float value = x[g.input.Offset(point)];
      folded = g.max ? MaxOf::Merge(folded, value) : folded + value;
    });
    y[i] = g.max ? folded : folded / Divisor(g, window);
  });
}

void PoolGradient(const Queue& queue, int64_t count, const PoolGeometry& g, const float* x,
                  const float* y, const float* dy, float* dx) {
  ForEach(queue, count, [=] __device__(int64_t i) {
    const ImageIndexer::Point p = g.input.At(i);
    const Box box = {WindowsOf(g, 0, p.d), WindowsOf(g, 1, p.h), WindowsOf(g, 2, p.w)};
    const float value = g.max ? x[i] : 0;
    float sum = 0;
    ForEachIn(box, p, [&](const ImageIndexer::Point& window) {
      const int64_t at = g.output.Offset(window);
      if (!g.max) {
        sum += dy[at] / Divisor(g, window);
      } else if (y[at] == value) {
        sum += dy[at];
      }
    });
    dx[i] = sum;
  });
}

}  // namespace doppio::ops::cuda
