#include <cmath>
#include <numeric>

#include "doppio/kernels/gemm/integer_epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/gemm/integer_epilogue_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/elementary-inl.h"
#include "doppio/kernels/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Adding this to a small float rounds it, and leaves the integer in the low bits.
constexpr float kRoundingBias = 0x1.8p23F;
constexpr int32_t kRoundingBiasBits = 0x4b400000;

HWY_INLINE Vec<float> BiasedSteps(Vec<float> y, const IntegerEpilogue::Steps& steps) {
  const Vec<float> exact = Mul(y, Splat(steps.per_unit));
  return Add(Min(Max(exact, Splat(steps.low)), Splat(steps.high)), Splat(kRoundingBias));
}

// C and Residual are the element types. Residual is void if there is none.
template <class C, class Residual, bool kRounded>
HWY_FLATTEN void StoreSums(const IntegerEpilogue& given, const Buffers& io,
                           const ColumnTerms& terms, const SumRows& given_rows) {
  // Copies, since a store of bytes could change anything else, for all that the compiler knows.
  const IntegerEpilogue epilogue = given;
  const SumRows rows = given_rows;
  const Quantization other = epilogue.how.residual.value_or(Quantization());
  const float rounded_scale = epilogue.how.rounded.value_or(Quantization()).scale;
  const int64_t columns = terms.count;
  const auto* const residual = io.in<Residual>(IntegerInput::kResidual);
  C* const c = io.out<C>(0);

  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t start = rows.first + row * rows.stride;
    const auto result = [&]<bool kFull>(Lanes<int32_t, kFull> lanes) HWY_ATTR {
      const FullLanes<int32_t> integers = {lanes.index};
      const FullLanes<float> floats = {lanes.index};
      const Vec<int32_t> sum =
          Add(integers.Load(rows.sums + row * kMaxNr), integers.Load(terms.offsets.data()));
      if constexpr (std::is_same_v<C, int32_t>) {
        return sum;
      } else {
        Vec<float> y = Add(Mul(ConvertTo(Tag<float>(), sum), floats.Load(terms.scales.data())),
                           floats.Load(terms.shifts.data()));
        if constexpr (kRounded)
          y = Mul(Sub(BiasedSteps(y, epilogue.rounded), Splat(kRoundingBias)),
                  Splat(rounded_scale));
        if constexpr (std::is_same_v<Residual, uint8_t>) {
          const Vec<int32_t> steps =
              Sub(LoadBytes(lanes, residual + start), Splat(other.zero_point));
          y = Add(y, Mul(ConvertTo(Tag<float>(), steps), Splat(other.scale)));
        } else if constexpr (std::is_same_v<Residual, float>) {
          y = Add(y, Lanes<float, kFull>{lanes.index, lanes.count}.Load(residual + start));
        }
        if constexpr (std::is_same_v<C, float>) {
          const Clamp clamp = epilogue.how.clamp;
          return clamp ? AtMost(AtLeast(y, clamp.low), clamp.high) : y;
        } else {
          Vec<float> biased = BiasedSteps(y, epilogue.c);
          if constexpr (std::is_same_v<Residual, float>)
            biased = IfThenElse(Eq(y, y), biased, Splat(kRoundingBias));
          return Add(BitCast(Tag<int32_t>(), biased),
                     Splat(epilogue.how.c.zero_point - kRoundingBiasBits));
        }
      }
    };
    int64_t column = 0;
    if constexpr (std::is_same_v<C, uint8_t>) {
      constexpr int64_t kStep = kLanes<int32_t>;
      for (; column + 4 * kStep <= columns; column += 4 * kStep) {
        const auto at = [&](int64_t i)
                            HWY_ATTR { return result(FullLanes<int32_t>{column + i * kStep}); };
        StoreBytes({at(0), at(1), at(2), at(3)}, c + start + column);
      }
    }
    ForEachVector<int32_t>(column, columns, [&]<bool kFull>(Lanes<int32_t, kFull> lanes) HWY_ATTR {
      if constexpr (std::is_same_v<C, uint8_t>) {
        StoreBytes(lanes, result(lanes), c + start);
      } else {
        Lanes<C, kFull>{lanes.index, lanes.count}.Store(result(lanes), c + start);
      }
    });
  }
}

template <class C, bool kRounded>
void StoreSumsAs(const IntegerEpilogue& epilogue, const Buffers& io, const ColumnTerms& terms,
                 const SumRows& rows) {
  const auto store = io.in<void>(IntegerInput::kResidual) == nullptr ? StoreSums<C, void, kRounded>
                     : epilogue.how.residual ? StoreSums<C, uint8_t, kRounded>
                                             : StoreSums<C, float, kRounded>;
  store(epilogue, io, terms, rows);
}

HWY_FLATTEN void SubtractRowTotals(const ColumnTerms& terms, const IntegerBlock& block,
                                   int64_t depth) {
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto* const a = reinterpret_cast<const uint8_t*>(block.a + row * block.a_stride);
    Vec<uint64_t> totals = Splat<uint64_t>(0);
    int64_t k = 0;
    for (; k + kLanes<uint8_t> <= depth; k += kLanes<uint8_t>)
      totals = Add(totals, SumsOf8(LoadU(Tag<uint8_t>(), a + k)));
    const auto total = static_cast<int32_t>(
        std::accumulate(a + k, a + depth, GetLane(SumOfLanes(Tag<uint64_t>(), totals))));
    int32_t* const sums = block.sums + row * block.sums_stride;
    for (FullLanes<int32_t> lanes = {0}; lanes.index < terms.count; lanes.index += lanes.count)
      lanes.Store(Sub(lanes.Load(sums), Mul(lanes.Load(terms.zero_points.data()), Splat(total))),
                  sums);
  }
}

IntegerEpilogue::StoreFunction ChooseStoreSums(const Requantization& how) {
  if (how.c_type == DType::kInt32) return StoreSums<int32_t, void, false>;
  if (how.c_type == DType::kFloat32)
    return how.rounded ? StoreSumsAs<float, true> : StoreSumsAs<float, false>;
  return how.rounded ? StoreSumsAs<uint8_t, true> : StoreSumsAs<uint8_t, false>;
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {
namespace {

HWY_EXPORT(ChooseStoreSums);
HWY_EXPORT(SubtractRowTotals);

// Rounding keeps the order of values, so a clamp can follow it.
IntegerEpilogue::Steps StepsOf(Quantization q, Clamp clamp) {
  Require(q.scale > 0 && std::isnormal(q.scale),
          "the scale of a quantised result must be a positive number, not {}", q.scale);
  const float per_unit = 1 / q.scale;
  const auto steps = [&](float y) {
    return std::clamp<float>(std::nearbyint(y * per_unit), static_cast<float>(-q.zero_point),
                             static_cast<float>(255 - q.zero_point));
  };
  return {per_unit, steps(clamp.low), steps(clamp.high)};
}

}  // namespace

IntegerEpilogue::IntegerEpilogue(const Requantization& how)
    : how(how), store_(HWY_DYNAMIC_DISPATCH(ChooseStoreSums)(how)) {
  if (how.rounded) rounded = StepsOf(*how.rounded, Clamp());
  if (how.c_type == DType::kUInt8) c = StepsOf(how.c, how.clamp);
}

void IntegerEpilogue::SubtractZeroPoints(const ColumnTerms& terms, const IntegerBlock& block,
                                         int64_t depth) {
  if (terms.has_zero_points) HWY_DYNAMIC_DISPATCH(SubtractRowTotals)(terms, block, depth);
}

Quantization IntegerEpilogue::QuantizationOfA(const Buffers& io) const {
  const auto* scale = io.in<float>(IntegerInput::kAScale);
  const auto* zero_point = io.in<uint8_t>(IntegerInput::kAZeroPoint);
  return {scale != nullptr ? *scale : how.a.scale,
          zero_point != nullptr ? *zero_point : how.a.zero_point};
}

ColumnTerms IntegerEpilogue::TermsOf(const Buffers& io, const std::byte* panels,
                                     int64_t panel_bytes, int64_t column, int64_t count,
                                     int32_t a_center) const {
  const Quantization a = QuantizationOfA(io);
  const auto a_zero = static_cast<uint32_t>(a.zero_point - a_center);
  ColumnTerms terms;
  int32_t any_zero_point = 0;
  for (int64_t first = 0; first < count; first += kPanelWidth, panels += panel_bytes) {
    const IntegerPanel& panel = PanelAt(panels, 0);
    for (int64_t j = 0; j < kPanelWidth; ++j) {
      terms.offsets[first + j] = static_cast<int32_t>(panel.bias[j] - a_zero * panel.totals[j]);
      terms.zero_points[first + j] = panel.zero_points[j];
      any_zero_point |= panel.zero_points[j];
    }
  }
  terms.count = count;
  terms.has_zero_points = any_zero_point != 0;
  terms.scales.fill(1);
  terms.shifts.fill(0);
  if (const auto* scale = io.in<float>(IntegerInput::kScale))
    std::copy_n(scale + column, count, terms.scales.begin());
  if (const auto* shift = io.in<float>(IntegerInput::kShift))
    std::copy_n(shift + column, count, terms.shifts.begin());
  for (float& scale : terms.scales) scale *= a.scale;
  return terms;
}

}  // namespace doppio::ops
#endif
