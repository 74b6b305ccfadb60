// Between vectors of float32 and the narrow integers that stand for them.
#if defined(DOPPIO_QUANTIZE_ROUNDING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_QUANTIZE_ROUNDING_INL_H_
#undef DOPPIO_QUANTIZE_ROUNDING_INL_H_
#else
#define DOPPIO_QUANTIZE_ROUNDING_INL_H_
#endif

#include <bit>

#include "doppio/kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Lanes past the end are zero.
template <class T, bool kFull>
HWY_INLINE Vec<int32_t> LoadWidened(Lanes<float, kFull> lanes, const T* array) {
  if constexpr (!kFull) {
    std::array<T, kLanes<float>> copy = {};
    for (int64_t i = 0; i < kLanes<float> && i < lanes.count; ++i) copy[i] = array[lanes.index + i];
    return LoadWidened(FullLanes<float>{0}, copy.data());
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return hn::LoadU(Tag<int32_t>(), array + lanes.index);
  } else {
    return hn::PromoteTo(Tag<int32_t>(),
                         hn::LoadU(hn::Rebind<T, Tag<float>>(), array + lanes.index));
  }
}

// The values must be in the range of T.
template <class T, bool kFull>
HWY_INLINE void StoreNarrowed(Lanes<float, kFull> lanes, Vec<int32_t> values, T* array) {
  if constexpr (kFull) {
    const hn::Rebind<T, Tag<float>> narrow;
    const auto low_bits =
        hn::TruncateTo(hn::RebindToUnsigned<decltype(narrow)>(), BitCast(Tag<uint32_t>(), values));
    hn::StoreU(hn::BitCast(narrow, low_bits), narrow, array + lanes.index);
  } else {
    std::array<T, kLanes<float>> copy;
    StoreNarrowed(FullLanes<float>{0}, values, copy.data());
    for (int64_t i = 0; i < kLanes<float> && i < lanes.count; ++i) array[lanes.index + i] = copy[i];
  }
}

// Turns real numbers into integers and back. Each lane may have a scale and a zero point of its
// own.
class Quantizer {
 public:
  // It saturates to [lowest, highest], which must fit into 16 bits.
  HWY_INLINE Quantizer(Vec<float> scale, Vec<int32_t> zero_point, int32_t lowest = 0,
                       int32_t highest = 255)
      : scale_(scale),
        zero_point_(zero_point),
        lowest_(ConvertTo(Tag<float>(), Sub(Splat(lowest), zero_point))),
        highest_(ConvertTo(Tag<float>(), Sub(Splat(highest), zero_point))) {}

  HWY_INLINE Vec<int32_t> Quantize(Vec<float> x) const {
    // Floats of this size are whole numbers, so adding it rounds, and leaves the result in the low
    // bits. The zero point comes after that, since an odd one would turn ties the other way.
    constexpr float kRounder = 0x1.8p23F;
    const Vec<float> steps = Div(x, scale_);
    const Vec<float> saturated = IfThenZeroElse(IsNaN(steps), Min(Max(steps, lowest_), highest_));
    return Add(BitCast(Tag<int32_t>(), Add(saturated, Splat(kRounder))),
               Sub(zero_point_, Splat(std::bit_cast<int32_t>(kRounder))));
  }

  HWY_INLINE Vec<float> Dequantize(Vec<int32_t> q) const {
    return Mul(ConvertTo(Tag<float>(), Sub(q, zero_point_)), scale_);
  }

 private:
  Vec<float> scale_;
  Vec<int32_t> zero_point_;
  Vec<float> lowest_;
  Vec<float> highest_;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
