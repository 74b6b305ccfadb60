// Masks and softmax for scores that lie in rows, with one key in each lane.
#if defined(DOPPIO_ATTENTION_SCORE_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_ATTENTION_SCORE_ROWS_INL_H_
#undef DOPPIO_ATTENTION_SCORE_ROWS_INL_H_
#else
#define DOPPIO_ATTENTION_SCORE_ROWS_INL_H_
#endif

#include <cmath>

#include "doppio/kernels/simd/fold-inl.h"
#include "doppio/kernels/simd/math-inl.h"
#include "doppio/operators/attention/softmax_attention.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// A row is padded to whole vectors, so only the loads from a mask have to stop at its end.
HWY_INLINE void AddToScores(const float* bias, int64_t stride, int64_t keys, float* row) {
  const Tag<float> d;
  ForEachVector<float>(0, keys, [=](auto lanes) HWY_ATTR {
    const Vec<float> term = stride == 0 ? Splat(*bias) : lanes.Load(bias);
    Store(Load(d, row + lanes.index) + term, d, row + lanes.index);
  });
}

HWY_INLINE void FillScores(const uint8_t* flags, const AttentionMask& mask, int64_t keys,
                           float* row) {
  const bool keep_if = mask.kind == AttentionMask::Kind::kKeepIfTrue;
  const bool repeats = mask.values.column_stride == 0;
  if (repeats && (*flags != 0) == keep_if) return;
  const Tag<float> d;
  const Tag<int32_t> wide;
  const Mask<float> adds = FirstN(d, mask.adds_fill ? kLanes<float> : 0);
  const Mask<float> inverts = FirstN(d, keep_if ? 0 : kLanes<float>);
  const auto fill_vector = [=, fill = Splat(mask.fill)](const uint8_t* some,
                                                        float* scores) HWY_ATTR {
    const auto bytes = LoadU(hn::Rebind<uint8_t, Tag<int32_t>>(), some);
    const Mask<float> is_false = RebindMask(d, PromoteTo(wide, bytes) == Zero(wide));
    const Vec<float> x = Load(d, scores);
    Store(IfThenElse(Xor(is_false, inverts), IfThenElseZero(adds, x) + fill, x), d, scores);
  };
  int64_t key = 0;
  for (; !repeats && key + kLanes<float> <= keys; key += kLanes<float>)
    fill_vector(flags + key, row + key);
  for (const float fill = mask.fill; key < keys; ++key) {
    if (repeats || (flags[key] != 0) != keep_if) row[key] = mask.adds_fill ? row[key] + fill : fill;
  }
}

// Sets the scores from `seen` to `end`, which is whole vectors, to -infinity. Returns the largest
// of the others, or NaN if one of them is.
HWY_INLINE float LargestScore(float* row, int64_t seen, int64_t end) {
  const Tag<float> d;
  const Vec<float> hidden = Splat(-INFINITY);
  Vec<float> top = hidden;
  Mask<float> any_nan = FirstN(d, 0);
  const auto take = [&](Vec<float> x) HWY_ATTR {
    top = Max(top, x);
    any_nan = Or(any_nan, IsNaN(x));
  };
  int64_t key = 0;
  for (; key + kLanes<float> <= seen; key += kLanes<float>) take(Load(d, row + key));
  for (; key < end; key += kLanes<float>) {
    const Mask<float> is_seen = FirstN(d, std::max<int64_t>(seen - key, 0));
    const Vec<float> x = IfThenElse(is_seen, Load(d, row + key), hidden);
    Store(x, d, row + key);
    take(x);
  }
  return AllFalse(d, any_nan) ? GetLane(MaxOfLanes(d, top)) : NAN;
}

// Replaces each score with exp(score - top), and returns their sum. If `top` is not finite, they
// are all 0.
HWY_INLINE float ExponentiateScores(float* row, int64_t end, float top) {
  // Short sums in float32 keep a long one accurate.
  constexpr int64_t kTerms = 16 * kLanes<float>;
  const Tag<float> d;
  double total = 0;
  for (int64_t first = 0; first < end; first += kTerms) {
    Vec<float> sum = Zero(d);
    for (int64_t key = first; key < std::min(end, first + kTerms); key += kLanes<float>) {
      const Vec<float> power = Exp(Load(d, row + key) - Splat(top));
      Store(power, d, row + key);
      sum += power;
    }
    total += SumFold<float>::FoldLanes(sum);
  }
  return static_cast<float>(total);
}

HWY_INLINE void ScaleScores(float* row, int64_t end, float factor) {
  const Tag<float> d;
  for (int64_t key = 0; key < end; key += kLanes<float>)
    Store(Load(d, row + key) * Splat(factor), d, row + key);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
