// The vectors of one row of a parameter.
#if defined(DOPPIO_OPTIMIZER_ROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_OPTIMIZER_ROW_INL_H_
#undef DOPPIO_OPTIMIZER_ROW_INL_H_
#else
#define DOPPIO_OPTIMIZER_ROW_INL_H_
#endif

#include "doppio/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Lanes for a row of one element, as a linear model has. A masked store would cost several times
// as much as its update.
struct SingleElement {
  using Element = float;

  int64_t index = 0;
  int64_t count = 1;

  static HWY_INLINE Vec<float> Load(const float* row) { return Splat(*row); }
  static HWY_INLINE void Store(Vec<float> values, float* row) { *row = GetLane(values); }
};

template <class Body>
HWY_INLINE void ForEachVectorOfRow(int64_t width, const Body& body) {
  width == 1 ? body(SingleElement()) : ForEachVector<float>(0, width, body);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
