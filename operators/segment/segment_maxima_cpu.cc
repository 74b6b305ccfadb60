#include <cmath>

#include "doppio/operators/segment/segments.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/segment/segment_maxima_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/elementary-inl.h"
#include "doppio/kernels/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

namespace {

const float* RowOfX(const SegmentOperands& io, int64_t row) {
  return static_cast<const float*>(io.x) + row * io.rows.inner;
}

HWY_FLATTEN void MaxOfSegment(const SegmentOperands& io, const Segment& segment) {
  const int64_t inner = io.rows.inner;
  float* y = io.result + segment.id * inner;
  if (segment.length == 0) return void(std::fill_n(y, inner, 0.0F));
  const float* x = RowOfX(io, segment.span.begin);
  if (inner == 1) {
    *y = FoldRange<MaxFold<float>>(0, segment.length,
                                   [=](auto lanes) HWY_ATTR { return lanes.Load(x); });
    return;
  }
  // A few rows at a time, so that the rows are read nearly in order.
  constexpr int64_t kFew = 8;
  for (int64_t first = 0; first < segment.length; first += kFew) {
    const int64_t end = std::min(first + kFew, segment.length);
    ForEachVector<float>(0, inner, [=](auto lanes) HWY_ATTR {
      V greatest = lanes.Load(first == 0 ? x : y);
      for (int64_t i = first; i < end; ++i)
        greatest = MaxFold<float>::Combine(greatest, lanes.Load(x + i * inner));
      lanes.Store(greatest, y);
    });
  }
}

// Subtracting the maximum keeps exp from overflowing. Kahan's compensation keeps a long sum exact.
HWY_FLATTEN void LogSumExpOfSegment(bool mean, const SegmentOperands& io, const Segment& segment) {
  MaxOfSegment(io, segment);
  float* y = io.result + segment.id * io.rows.inner;
  const float scale = mean ? segment.InverseLength() : 1;
  ForEachVector<float>(0, io.rows.inner, [&](auto lanes) HWY_ATTR {
    const V greatest = lanes.Load(y);
    V sum = F32(0);
    V excess = F32(0);
    for (int64_t i = segment.span.begin; i < segment.span.end; ++i) {
      const V term = Exp(lanes.Load(RowOfX(io, i)) - greatest) - excess;
      const V next = sum + term;
      excess = (next - sum) - term;
      sum = next;
    }
    lanes.Store(IfThenElse(IsFinite(greatest), greatest + Log(sum * F32(scale)), greatest), y);
  });
}

template <bool kSmooth>
HWY_FLATTEN void SpreadMaximum(bool mean, const SegmentOperands& io, const Segment& segment) {
  const int64_t inner = io.rows.inner;
  const float* y = io.y + segment.id * inner;
  const float* dy = io.dy + segment.id * inner;
  const float scale = mean ? segment.InverseLength() : 1;
  const auto gradient = [scale](V x, V result, V given) HWY_ATTR {
    return kSmooth ? Exponential(x - result) * F32(scale) * given
                   : IfThenElseZero(x == result, given);
  };
  if (inner == 1) {
    return ForEachVector<float>(segment.span.begin, segment.span.end, [&](auto lanes) HWY_ATTR {
      lanes.Store(gradient(lanes.Load(RowOfX(io, 0)), F32(*y), F32(*dy)), io.result);
    });
  }
  for (int64_t i = segment.span.begin; i < segment.span.end; ++i) {
    ForEachVector<float>(0, inner,
                         [=, x = RowOfX(io, i), dx = io.result + i * inner](auto lanes) HWY_ATTR {
                           lanes.Store(gradient(lanes.Load(x), lanes.Load(y), lanes.Load(dy)), dx);
                         });
  }
}

}  // namespace

SegmentFunction SegmentMaxFunction(SegmentReducer reducer, bool gradient) {
  const bool smooth = reducer != SegmentReducer::kMax;
  if (!smooth && !gradient) return MaxOfSegment;
  const auto spread = smooth ? SpreadMaximum<true> : SpreadMaximum<false>;
  return std::bind_front(gradient ? spread : LogSumExpOfSegment,
                         reducer == SegmentReducer::kLogMeanExp);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SegmentMaxFunction);

SegmentFunction ChooseSegmentMax(SegmentReducer reducer, bool gradient) {
  return HWY_DYNAMIC_DISPATCH(SegmentMaxFunction)(reducer, gradient);
}

}  // namespace doppio::ops
#endif
