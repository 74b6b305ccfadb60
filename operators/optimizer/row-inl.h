// The vectors of one row of a parameter.
#if defined(DOPPIO_OPTIMIZER_ROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_OPTIMIZER_ROW_INL_H_
#undef DOPPIO_OPTIMIZER_ROW_INL_H_
#else
#define DOPPIO_OPTIMIZER_ROW_INL_H_
#endif

#include "doppio/kernels/formula/evaluate-inl.h"
#include "doppio/kernels/simd/fold-inl.h"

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

// One update by a rule. The numbers of inputs and outputs are those of the rule's operator.
struct RuleRow {
  float* State(int output) const { return io.out(output) + row * width; }
  const float* Gradient(int input) const { return io.in(input) + position * width; }

  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
    ForEachVectorOfRow(width, body);
  }
  template <class Value>
  HWY_INLINE float SumOfSquares(const Value& value) const {
    if (width == 1) return GetLane(value(SingleElement()) * value(SingleElement()));
    return static_cast<float>(FoldRange<SumFold<float>>(0, width, [&](auto lanes) HWY_ATTR {
      const V x = value(lanes);
      return x * x;
    }));
  }
  // For the state that is one number for the whole row. Returns what `update()` does.
  template <class Update>
  static HWY_INLINE auto Once(const Update& update) {
    return update();
  }

  const Arrays& io;
  int64_t width;
  int64_t position;
  int64_t row;
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
