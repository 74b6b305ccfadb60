#include <cmath>
#include <cstring>
#include <numeric>

#include "doppio/kernels/gemm/integer_epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/gemm/integer_epilogue_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/elementary-inl.h"
#include "doppio/kernels/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Rounds floats, limits them to whole numbers, adds a zero point and stores the bytes.
class ByteRounder {
 public:
  HWY_INLINE ByteRounder(Clamp limits, int32_t zero_point)
      : low_(Splat(limits.low)), high_(Splat(limits.high)), zero_point_(Splat(zero_point)) {}

  template <class L>
  HWY_INLINE void Store(L lanes, Vec<float> y, uint8_t* to) const {
    StoreBytes(lanes, Bytes(y), to);
  }

  // x86 narrows two or four vectors together, in far fewer instructions.
  template <size_t kCount>
  HWY_INLINE void Store(const std::array<Vec<float>, kCount>& y, uint8_t* to) const {
#ifdef DOPPIO_X86
    const auto zero_point = DOPPIO_X86(packs_epi32)(zero_point_.raw, zero_point_.raw);
    const auto shorts = [&](size_t i) HWY_ATTR {
      const auto steps = DOPPIO_X86(packs_epi32)(Steps(y[i]).raw, Steps(y[i + 1]).raw);
      return DOPPIO_X86(add_epi16)(steps, zero_point);
    };
    // Packing works in blocks of 16 bytes, and leaves four bytes of every vector in each.
    static constexpr auto kOrder = [] {
      constexpr int32_t kBlocks = kLanes<int32_t> / 4;
      std::array<int32_t, kLanes<int32_t>> order = {};
      for (int32_t i = 0; i < kLanes<int32_t>; ++i) order[i] = i % kBlocks * 4 + i / kBlocks;
      return order;
    }();
    const Vec<int32_t> packed = {DOPPIO_X86(packus_epi16)(shorts(0), shorts(kCount - 2))};
    const auto bytes = TableLookupLanes(packed, SetTableIndices(Tag<int32_t>(), kOrder.data())).raw;
    std::memcpy(to, &bytes, kCount * kLanes<float>);
#else
    DOPPIO_UNROLL
    for (int64_t i = 0; i < int64_t{kCount}; ++i)
      Store(FullLanes<int32_t>{i * kLanes<int32_t>}, y[i], to);
#endif
  }

 private:
  HWY_INLINE Vec<int32_t> Steps(Vec<float> y) const {
    y = Min(Max(y, low_), high_);
#ifdef DOPPIO_X86  // NearestInt would check for overflow.
    return Vec<int32_t>{DOPPIO_X86(cvtps_epi32)(y.raw)};
#else
    return NearestInt(y);
#endif
  }
  HWY_INLINE Vec<int32_t> Bytes(Vec<float> y) const { return Add(Steps(y), zero_point_); }

  Vec<float> low_;
  Vec<float> high_;
  Vec<int32_t> zero_point_;
};

// C and Residual are the element types. Residual is void if there is none.
template <class C, class Residual, bool kRounded>
HWY_FLATTEN void StoreSums(const IntegerEpilogue& epilogue, const Buffers& io,
                           const ColumnTerms& terms, const SumRows& given_rows) {
  constexpr int64_t kStep = kLanes<int32_t>;
  const SumRows rows = given_rows;
  const int64_t columns = terms.count;
  const auto* const residual = io.in<Residual>(IntegerInput::kResidual);
  C* const c = io.out<C>(0);
  const Clamp clamp = epilogue.clamp;
  const Vec<float> rounded_low = Splat(epilogue.rounded_steps.low);
  const Vec<float> rounded_high = Splat(epilogue.rounded_steps.high);
  const Vec<float> rounded_scale = Splat(epilogue.rounded_scale);
  const Vec<float> residual_scale = Splat(epilogue.residual.scale);
  const Vec<int32_t> residual_zero = Splat(epilogue.residual.zero_point);
  const ByteRounder bytes(clamp, epilogue.how.c.zero_point);

  const auto result = [&]<bool kFull>(const int32_t* sums, int64_t start,
                                      Lanes<int32_t, kFull> lanes) HWY_ATTR {
    const FullLanes<int32_t> integers = {lanes.index};
    const FullLanes<float> floats = {lanes.index};
    const Vec<int32_t> sum = Add(integers.Load(sums), integers.Load(terms.offsets.data()));
    if constexpr (std::is_same_v<C, int32_t>) {
      return sum;
    } else {
      Vec<float> y = Add(Mul(ConvertTo(Tag<float>(), sum), floats.Load(terms.scales.data())),
                         floats.Load(terms.shifts.data()));
      if constexpr (kRounded) y = Mul(Round(Min(Max(y, rounded_low), rounded_high)), rounded_scale);
      if constexpr (std::is_same_v<Residual, uint8_t>) {
        const Vec<int32_t> steps = Sub(LoadBytes(lanes, residual + start), residual_zero);
        y = Add(y, Mul(ConvertTo(Tag<float>(), steps), residual_scale));
      } else if constexpr (std::is_same_v<Residual, float>) {
        y = Add(y, Mul(Lanes<float, kFull>{lanes.index, lanes.count}.Load(residual + start),
                       residual_scale));
        if constexpr (std::is_same_v<C, uint8_t>) y = IfThenElseZero(Eq(y, y), y);
      }
      if constexpr (std::is_same_v<C, float>) {
        return clamp ? AtMost(AtLeast(y, clamp.low), clamp.high) : y;
      } else {
        return y;
      }
    }
  };
  for (int64_t row = 0; row < rows.count; ++row) {
    const int32_t* const sums = rows.sums + row * kMaxNr;
    const int64_t start = rows.first + row * rows.stride;
    __builtin_prefetch(c + start + rows.ahead, 0, 2);
    if constexpr (!std::is_void_v<Residual>)
      __builtin_prefetch(residual + start + rows.ahead, 0, 2);
    int64_t column = 0;
    if constexpr (std::is_same_v<C, uint8_t>) {
      const auto at = [&](int64_t i) HWY_ATTR {
        return result(sums, start, FullLanes<int32_t>{column + i * kStep});
      };
      for (; column + 4 * kStep <= columns; column += 4 * kStep)
        bytes.Store<4>({at(0), at(1), at(2), at(3)}, c + start + column);
      if (kStep < kPanelWidth && column + 2 * kStep <= columns) {
        bytes.Store<2>({at(0), at(1)}, c + start + column);
        column += 2 * kStep;
      }
    }
    ForEachVector<int32_t>(column, columns, [&]<bool kFull>(Lanes<int32_t, kFull> lanes) HWY_ATTR {
      if constexpr (std::is_same_v<C, uint8_t>) {
        bytes.Store(lanes, result(sums, start, lanes), c + start);
      } else {
        Lanes<C, kFull>{lanes.index, lanes.count}.Store(result(sums, start, lanes), c + start);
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

float StepsPerUnit(Quantization q) {
  Require(q.scale > 0 && std::isnormal(q.scale),
          "the scale of a quantised result must be a positive number, not {}", q.scale);
  return 1 / q.scale;
}

// What uint8 holds, in steps from the zero point.
Clamp RangeOf(Quantization q) {
  return {static_cast<float>(-q.zero_point), static_cast<float>(255 - q.zero_point)};
}

}  // namespace

IntegerEpilogue::IntegerEpilogue(const Requantization& how)
    : how(how), clamp(how.clamp), store_(HWY_DYNAMIC_DISPATCH(ChooseStoreSums)(how)) {
  if (how.c_type == DType::kUInt8) {
    factor_ = StepsPerUnit(how.c);
    // Rounding keeps the order of values, so the clamp can follow it.
    const Clamp range = RangeOf(how.c);
    for (float* limit : {&clamp.low, &clamp.high})
      *limit = std::clamp(std::nearbyint(*limit * factor_), range.low, range.high);
  }
  residual = how.residual.value_or(Quantization());
  residual.scale *= factor_;
  if (!how.rounded) return;
  rounded_steps = RangeOf(*how.rounded);
  rounded_scale = how.rounded->scale * factor_;
  factor_ = StepsPerUnit(*how.rounded);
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
  for (float& scale : terms.scales) scale = scale * a.scale * factor_;
  for (float& shift : terms.shifts) shift *= factor_;
  return terms;
}

}  // namespace doppio::ops
#endif
