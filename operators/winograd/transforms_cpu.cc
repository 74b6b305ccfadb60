#include "doppio/operators/winograd/matrices.h"
#include "doppio/operators/winograd/transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/winograd/transforms_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/strips/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <size_t kSize>
using Line = std::array<Vec<float>, kSize>;

// The sum of weight(k) * term(k) for k = first, first + step, ... The weights are constants once
// this is unrolled, so zeros and ones cost nothing.
template <int kCount, class Weight, class Term>
HWY_INLINE Vec<float> Combination(int first, int step, const Weight& weight, const Term& term) {
  Vec<float> sum = Splat(0.0F);
  bool empty = true;
  DOPPIO_UNROLL
  for (int k = 0; k < kCount; ++k) {
    if (k < first || (k - first) % step != 0 || weight(k) == 0) continue;
    if (weight(k) == 1) {
      sum = empty ? term(k) : Add(sum, term(k));
    } else {
      sum = empty ? Mul(Splat(weight(k)), term(k)) : MulAdd(Splat(weight(k)), term(k), sum);
    }
    empty = false;
  }
  return sum;
}

// The rows of two opposite points differ only in the sign of their odd terms.
template <auto kMatrix>
struct Times {
  static constexpr int kOut = kMatrix.size();
  static constexpr int kIn = kMatrix[0].size();

  static HWY_INLINE Line<kOut> Apply(const Line<kIn>& in) {
    const auto part = [&](int row, int first, int step) HWY_ATTR {
      return Combination<kIn>(
          first, step, [=](int k) { return kMatrix[row][k]; },
          [&](int k) HWY_ATTR { return in[k]; });
    };
    Line<kOut> out;
    out[0] = part(0, 0, 1);
    out[kOut - 1] = part(kOut - 1, 0, 1);
    DOPPIO_UNROLL
    for (int row = 1; row < kOut - 1; row += 2) {
      const Vec<float> even = part(row, 0, 2);
      const Vec<float> odd = part(row, 1, 2);
      out[row] = Add(even, odd);
      out[row + 1] = Sub(even, odd);
    }
    return out;
  }
};

// Even results take the sum of two opposite points' values, and odd ones the difference.
template <auto kMatrix>
struct TransposeTimes {
  static constexpr int kIn = kMatrix.size();
  static constexpr int kOut = kMatrix[0].size();

  static HWY_INLINE Line<kOut> Apply(const Line<kIn>& in) {
    Line<kOut> out;
    DOPPIO_UNROLL
    for (int k = 0; k < kOut; ++k) {
      out[k] = Combination<kIn - 1>(
          1, 2, [=](int row) { return kMatrix[row][k]; },
          [&](int row) HWY_ATTR {
            return k % 2 == 0 ? Add(in[row], in[row + 1]) : Sub(in[row], in[row + 1]);
          });
    }
    out[0] = Add(out[0], in[0]);
    out[kOut - 1] = Add(out[kOut - 1], in[kIn - 1]);
    return out;
  }
};

template <class Map>
HWY_INLINE void MapLine(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  Line<Map::kIn> in;
  DOPPIO_UNROLL
  for (int i = 0; i < Map::kIn; ++i) in[i] = LoadU(Tag<float>(), from + i * from_stride);
  const Line<Map::kOut> out = Map::Apply(in);
  DOPPIO_UNROLL
  for (int i = 0; i < Map::kOut; ++i) StoreU(out[i], Tag<float>(), to + i * to_stride);
}

template <class Map>
HWY_FLATTEN void MapTile(const StripGrid<const float>& source, const StripGrid<float>& target) {
  // Copies, which the stores below cannot be thought to change.
  const StripGrid<const float> from = {source.first, source.row_stride, source.column_stride};
  const StripGrid<float> to = {target.first, target.row_stride, target.column_stride};
  HWY_ALIGN_MAX float halfway[Map::kOut][Map::kIn][kStrip];
  for (int column = 0; column < Map::kIn; ++column) {
    for (int64_t lane = 0; lane < kStrip; lane += kLanes<float>) {
      MapLine<Map>(from.first + column * from.column_stride + lane, from.row_stride,
                   &halfway[0][0][0] + column * kStrip + lane, Map::kIn * kStrip);
    }
  }
  for (int row = 0; row < Map::kOut; ++row) {
    for (int64_t lane = 0; lane < kStrip; lane += kLanes<float>) {
      MapLine<Map>(&halfway[row][0][0] + lane, kStrip, to.first + row * to.row_stride + lane,
                   to.column_stride);
    }
  }
}

template <int kPoints, int kSide>
TransformPair PairFor() {
  constexpr auto kMatrix = winograd::Evaluation<kPoints, kSide>();
  return {&MapTile<Times<kMatrix>>, &MapTile<TransposeTimes<kMatrix>>};
}

template <int kPoints, int kKernel>
Transforms TransformsFor() {
  return {&MapTile<Times<winograd::Interpolation<kPoints>()>>, PairFor<kPoints, kKernel>(),
          PairFor<kPoints, kPoints - kKernel + 1>()};
}

Transforms GetTransforms(int64_t points, int64_t kernel) {
  if (points == 8) return kernel == 3 ? TransformsFor<8, 3>() : TransformsFor<8, 5>();
  if (points == 6) return kernel == 3 ? TransformsFor<6, 3>() : TransformsFor<6, 5>();
  return TransformsFor<4, 3>();
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetTransforms);

Transforms ChooseTransforms(int64_t points, int64_t kernel) {
  return HWY_DYNAMIC_DISPATCH(GetTransforms)(points, kernel);
}

}  // namespace doppio::ops
#endif
