#include "doppio/kernels/conv/integer_transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/conv/integer_transforms_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_FLATTEN void TransformIntegerInput(const uint8_t* const* pixels, int64_t channels, int16_t* to,
                                       int64_t stride) {
  using Line = std::array<Vec<int16_t>, 6>;
  const auto transform = [](const Line& d) HWY_ATTR -> Line {
    const auto even = Sub(d[4], hn::ShiftLeft<2>(d[2]));
    const auto odd = Sub(d[3], hn::ShiftLeft<2>(d[1]));
    const auto near_even = Sub(d[4], d[2]);
    const auto near_odd = Sub(d[3], d[1]);
    return {Add(hn::ShiftLeft<2>(Sub(d[0], d[2])), near_even),
            Add(even, odd),
            Sub(even, odd),
            Add(near_even, hn::ShiftLeft<1>(near_odd)),
            Sub(near_even, hn::ShiftLeft<1>(near_odd)),
            Sub(Sub(d[5], d[3]), hn::ShiftLeft<2>(near_odd))};
  };
  ForEachVector<int16_t>(0, channels, [&](auto lanes) HWY_ATTR {
    std::array<Line, 6> rows;
    for (int y = 0; y < 6; ++y) {
      Line row;
      DOPPIO_UNROLL
      for (int x = 0; x < 6; ++x)
        row[x] = Sub(LoadBytes(lanes, pixels[6 * y + x]), Splat<int16_t>(kWinogradCenter));
      rows[y] = transform(row);
    }
    for (int x = 0; x < 6; ++x) {
      const Line column =
          transform({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]});
      DOPPIO_UNROLL
      for (int y = 0; y < 6; ++y)
        FullLanes<int16_t>{lanes.index}.Store(column[y], to + (6 * y + x) * stride);
    }
  });
}

HWY_FLATTEN void TransformIntegerOutput(const int32_t* points, int32_t* sums) {
  using Line = std::array<Vec<int32_t>, 4>;
  const auto transform = [](const std::array<Vec<int32_t>, 6>& m) HWY_ATTR -> Line {
    const auto even = hn::ShiftLeft<2>(Add(m[1], m[2]));
    const auto odd = hn::ShiftLeft<2>(Sub(m[1], m[2]));
    const auto far_even = Add(m[3], m[4]);
    const auto far_odd = Sub(m[3], m[4]);
    return {Add(Add(m[0], even), far_even), Add(odd, hn::ShiftLeft<1>(far_odd)),
            Add(even, hn::ShiftLeft<2>(far_even)), Add(odd, hn::ShiftLeft<3>(Add(far_odd, m[5])))};
  };
  constexpr int32_t kInverseOf9 = 0x38e38e39;
  for (int64_t first = 0; first < kPanelWidth; first += kLanes<int32_t>) {
    const FullLanes<int32_t> lanes = {first};
    std::array<Line, 6> rows;
    for (int y = 0; y < 6; ++y) {
      std::array<Vec<int32_t>, 6> row;
      DOPPIO_UNROLL
      for (int x = 0; x < 6; ++x) row[x] = lanes.Load(points + (6 * y + x) * kPanelWidth);
      rows[y] = transform(row);
    }
    for (int x = 0; x < 4; ++x) {
      const Line column =
          transform({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]});
      DOPPIO_UNROLL
      for (int y = 0; y < 4; ++y) {
        lanes.Store(hn::ShiftRight<6>(Mul(column[y], Splat(kInverseOf9))),
                    sums + (4 * y + x) * kMaxNr);
      }
    }
  }
}

IntegerTransforms ChooseIntegerTransforms() {
  return {&TransformIntegerInput, &TransformIntegerOutput};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(ChooseIntegerTransforms);

IntegerTransforms GetIntegerTransforms() { return HWY_DYNAMIC_DISPATCH(ChooseIntegerTransforms)(); }

}  // namespace doppio::ops
#endif
