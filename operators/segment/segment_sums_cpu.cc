#include <bit>
#include <cstring>

#include "doppio/kernels/lookup/rows.h"
#include "doppio/operators/segment/segments.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/segment/segment_sums_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/fold-inl.h"
#include "doppio/kernels/simd/half-inl.h"
#include "doppio/kernels/simd/stream-inl.h"
#include "doppio/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

namespace {

float ScaleOf(SegmentReducer reducer, const Segment& segment) {
  return reducer == SegmentReducer::kMean ? segment.InverseLength() : 1;
}

template <class L>
HWY_INLINE Vec<float> LoadRow(L lanes, const float* row) {
  return lanes.Load(row);
}

template <class L>
HWY_INLINE Vec<float> LoadRow(L lanes, const Float16* row) {
  std::array<uint16_t, kLanes<float>> copy = {};
  const uint16_t* bits = &row[lanes.index].bits;
  if constexpr (!std::is_same_v<L, FullLanes<float>>)
    bits = std::copy_n(bits, lanes.count, copy.data()) - lanes.count;
  return Widen<Float16>(Tag<float>(), LoadU(hn::Rebind<uint16_t, Tag<float>>(), bits));
}

constexpr int64_t kAhead = 16;

// `rows` goes on for kAhead more, which are fetched meanwhile.
template <int kVectors, class L, class T>
HWY_INLINE void AddRows(L lanes, const T* const* rows, const float* factors, int64_t count,
                        float* y) {
  std::array<Vec<float>, kVectors> sums;
  DOPPIO_UNROLL
  for (Vec<float>& sum : sums) sum = Splat(0.0F);
  for (int64_t k = 0; k < count; ++k) {
    DOPPIO_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      __builtin_prefetch(rows[k + kAhead] + lanes.index + v * kLanes<float>);
      sums[v] = MulAdd(LoadRow(lanes, rows[k] + v * kLanes<float>), Splat(factors[k]), sums[v]);
    }
  }
  DOPPIO_UNROLL
  for (int v = 0; v < kVectors; ++v) lanes.Store(sums[v], y + v * kLanes<float>);
}

// Rows are added up kFew at a time: `add(rows, columns, y)` writes the sums of such a block. A long
// segment gathers those sums in double, so it does not drift.
template <int64_t kFew, class Add>
HWY_INLINE void SumInBlocks(Interval span, int64_t inner, float* result, const Add& add) {
  constexpr int64_t kColumns = 512;
  std::array<double, kColumns> totals;
  for (int64_t column = 0; column < inner; column += kColumns) {
    const int64_t width = std::min(kColumns, inner - column);
    float* y = result + column;
    if (span.size() > kFew) std::fill_n(totals.begin(), width, 0.0);
    for (int64_t first = span.begin; first < span.end || first == span.begin; first += kFew) {
      add(Interval{first, std::min(first + kFew, span.end)}, Interval{column, column + width}, y);
      if (span.size() <= kFew) break;
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) y[i] = static_cast<float>(totals[i] += y[i]);
    }
  }
}

template <class T>
HWY_FLATTEN void SumSegment(SegmentReducer reducer, const SegmentOperands& io,
                            const Segment& whole) {
  constexpr int64_t kFew = 32;
  const Lookup lookup = io.rows;
  const Segment segment = whole;
  const auto row = [&, table = static_cast<const T*>(io.x), indices = io.indices](int64_t i) {
    const int64_t position = segment.Position(i);
    return table +
           (indices != nullptr ? lookup.type.At(indices, position) : position) * lookup.inner;
  };
  const int64_t first_weight = reducer == SegmentReducer::kPositionalSum ? segment.span.begin : 0;
  const auto factor = [&, weights = io.weights, scale = ScaleOf(reducer, segment)](int64_t i) {
    return weights != nullptr ? weights[segment.Position(i) - first_weight] : scale;
  };
  if constexpr (std::is_same_v<T, float>) {
    if (lookup.inner == 1) {
      double sum = 0;
      for (int64_t i = segment.span.begin; i < segment.span.end; ++i) sum += *row(i) * factor(i);
      io.result[segment.id] = static_cast<float>(sum);
      return;
    }
  }
  std::array<const T*, kFew + kAhead> rows;
  std::array<float, kFew> factors;
  const auto add = [&](Interval few, Interval columns, float* y) HWY_ATTR {
    const int64_t count = few.size();
    for (int64_t k = 0; k < count + kAhead && count > 0; ++k)
      rows[k] = row(std::min(few.begin + k, lookup.count - 1)) + columns.begin;
    for (int64_t k = 0; k < count; ++k) factors[k] = factor(few.begin + k);
    int64_t done = 0;
    for (; done + 4 * kLanes<float> <= columns.size(); done += 4 * kLanes<float>)
      AddRows<4>(FullLanes<float>{done}, rows.data(), factors.data(), count, y);
    ForEachVector<float>(done, columns.size(), [&](auto lanes) HWY_ATTR {
      AddRows<1>(lanes, rows.data(), factors.data(), count, y);
    });
  };
  SumInBlocks<kFew>(segment.span, lookup.inner, io.result + segment.id * lookup.inner, add);
}

// The rows that a segment reads of an 8-bit table.
struct ByteRows {
  Lookup lookup;
  const void* indices;
  const float* weights;
  float factor;
  const uint8_t* bytes;
  int64_t stride;
  const uint8_t* scale_biases;
  int64_t scale_bias_stride;

  // Sums `count` columns from `column` on. They fill kVectors, unless kFull is false. The biases
  // are the same for all columns, so they are added once.
  template <int kVectors, bool kFull = true>
  HWY_INLINE void Add(Interval few, int64_t column, float* y,
                      int64_t count = kVectors * kLanes<float>) const {
    std::array<Vec<float>, kVectors> sums;
    DOPPIO_UNROLL
    for (Vec<float>& sum : sums) sum = Splat(0.0F);
    float bias = 0;
    std::array<uint8_t, kLanes<float>> copy = {};
    for (int64_t i = few.begin; i < few.end; ++i) {
      const int64_t ahead = lookup.type.At(indices, std::min(i + 2 * kAhead, lookup.count - 1));
      DOPPIO_UNROLL
      for (int64_t line = 0; line < kVectors * kLanes<float>; line += internal::kAlignment)
        __builtin_prefetch(bytes + ahead * stride + column + line);
      __builtin_prefetch(bytes + ahead * stride + column + count - 1);
      __builtin_prefetch(scale_biases + ahead * scale_bias_stride + sizeof(ScaleBias) - 1);

      const int64_t row = lookup.type.At(indices, i);
      ScaleBias pair;
      std::memcpy(&pair, scale_biases + row * scale_bias_stride, sizeof(pair));
      const float weight = weights != nullptr ? weights[i] * factor : factor;
      bias += weight * pair.bias;
      const uint8_t* first = bytes + row * stride + column;
      if constexpr (!kFull) first = std::copy_n(first, count, copy.data()) - count;
      DOPPIO_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto q = LoadU(hn::Rebind<uint8_t, Tag<float>>(), first + v * kLanes<float>);
        sums[v] = MulAdd(ConvertTo(Tag<float>(), PromoteTo(Tag<int32_t>(), q)),
                         Splat(weight * pair.scale), sums[v]);
      }
    }
    DOPPIO_UNROLL
    for (int v = 0; v < kVectors; ++v)
      Lanes<float, kFull>{v * kLanes<float>, count}.Store(sums[v] + Splat(bias), y);
  }
};

HWY_FLATTEN void SumByteSegment(SegmentReducer reducer, const RowwiseTable& table,
                                const SegmentOperands& io, const Segment& segment) {
  const bool fused = table.format != RowwiseFormat::kUnfused;
  const auto* bytes = static_cast<const uint8_t*>(io.x);
  const ByteRows rows = {
      .lookup = io.rows,
      .indices = io.indices,
      .weights = io.weights,
      .factor = ScaleOf(reducer, segment),
      .bytes = bytes,
      .stride = table.stride(),
      .scale_biases = fused && segment.length > 0 ? bytes + table.columns : io.scale_bias,
      .scale_bias_stride = fused ? table.stride() : int64_t{sizeof(ScaleBias)}};
  const auto add = [&](Interval few, Interval columns, float* y) HWY_ATTR {
    constexpr int64_t kVector = kLanes<float>;
    const int64_t width = columns.size();
    if (width < kVector) return rows.Add<1, false>(few, columns.begin, y, width);
    // The last pass may overlap the one before it, and then writes the same sums again.
    for (int64_t end = 0; end < width;) {
      const int64_t wanted = std::bit_ceil<uint64_t>(internal::CeilDiv(width - end, kVector));
      const int64_t most = std::bit_floor<uint64_t>(width / kVector);
      const int64_t vectors = std::min({wanted, most, int64_t{8}});
      end = std::min(end + vectors * kVector, width);
      const int64_t first = end - vectors * kVector;
      if (vectors == 8) rows.Add<8>(few, columns.begin + first, y + first);
      if (vectors == 4) rows.Add<4>(few, columns.begin + first, y + first);
      if (vectors == 2) rows.Add<2>(few, columns.begin + first, y + first);
      if (vectors == 1) rows.Add<1>(few, columns.begin + first, y + first);
    }
  };
  SumInBlocks<128>(segment.span, table.columns, io.result + segment.id * table.columns, add);
}

HWY_FLATTEN void SpreadSegment(SegmentReducer reducer, const SegmentOperands& io,
                               const Segment& segment) {
  const Lookup lookup = io.rows;
  const float* dy = io.dy + segment.id * lookup.inner;
  const float scale = ScaleOf(reducer, segment);
  const auto row = [&](int64_t i) {
    return static_cast<const float*>(io.x) +
           (io.indices != nullptr ? lookup.Row(io.indices, i) : i) * lookup.inner;
  };
  // Streaming needs whole cache lines, and enough of them to pay for the flush.
  const bool streams = lookup.count * lookup.inner * sizeof(float) >= kStreamingBytes &&
                       (lookup.inner * sizeof(float) | reinterpret_cast<uintptr_t>(io.result)) %
                               internal::kAlignment ==
                           0 &&
                       segment.span.size() * lookup.inner >= 2048;
  for (int64_t i = segment.span.begin; i < segment.span.end; ++i) {
    const float factor = io.weights != nullptr ? io.weights[i] : scale;
    float* to = io.result + i * lookup.inner;
    if (lookup.inner == 1) {
      *to = *dy * factor;
    } else if (streams) {
      for (int64_t k = 0; k < lookup.inner; k += kLanes<float>)
        Stream(LoadU(Tag<float>(), dy + k) * Splat(factor), Tag<float>(), to + k);
    } else {
      ForEachVector<float>(0, lookup.inner, [=](auto lanes) HWY_ATTR {
        lanes.Store(lanes.Load(dy) * Splat(factor), to);
      });
    }
    if (io.dweights == nullptr) continue;
    if (i + kRowsAhead < lookup.count) Prefetch(row(i + kRowsAhead), lookup.inner * sizeof(float));
    io.dweights[i] = static_cast<float>(FoldRange<SumFold<float>>(
        0, lookup.inner,
        [=, x = row(i)](auto lanes) HWY_ATTR { return lanes.Load(dy) * lanes.Load(x); }));
  }
  if (streams) hwy::FlushStream();
}

}  // namespace

SegmentFunction SegmentSumFunction(SegmentReducer reducer, bool half) {
  return std::bind_front(half ? SumSegment<Float16> : SumSegment<float>, reducer);
}

SegmentFunction RowwiseSumFunction(SegmentReducer reducer, const RowwiseTable& table) {
  return std::bind_front(SumByteSegment, reducer, table);
}

SegmentFunction SegmentSumGradientFunction(SegmentReducer reducer) {
  return std::bind_front(SpreadSegment, reducer);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SegmentSumFunction);
HWY_EXPORT(RowwiseSumFunction);
HWY_EXPORT(SegmentSumGradientFunction);

SegmentFunction ChooseSegmentSum(SegmentReducer reducer, bool half) {
  return HWY_DYNAMIC_DISPATCH(SegmentSumFunction)(reducer, half);
}

SegmentFunction ChooseRowwiseSum(SegmentReducer reducer, const RowwiseTable& table) {
  return HWY_DYNAMIC_DISPATCH(RowwiseSumFunction)(reducer, table);
}

SegmentFunction ChooseSegmentSumGradient(SegmentReducer reducer) {
  return HWY_DYNAMIC_DISPATCH(SegmentSumGradientFunction)(reducer);
}

}  // namespace doppio::ops
#endif
