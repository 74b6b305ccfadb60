// Loads one vector of each operand, evaluates a formula and stores its results. Include this after
// the formulas-inl.h with the formula's Evaluate.
#if defined(DOPPIO_FORMULA_COMPUTE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_FORMULA_COMPUTE_INL_H_
#undef DOPPIO_FORMULA_COMPUTE_INL_H_
#else
#define DOPPIO_FORMULA_COMPUTE_INL_H_
#endif

#include "doppio/kernels/formula/evaluate-inl.h"
#include "doppio/kernels/simd/threefry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using FlagBytes = hn::Rebind<uint8_t, Tag<float>>;

template <class L>
HWY_INLINE V LoadFlags(L lanes, const uint8_t* flags) {
  std::array<uint8_t, kLanes<float>> copy = {};
  const uint8_t* first = flags + lanes.index;
  if constexpr (!std::is_same_v<L, FullLanes<float>>)
    first = std::copy_n(first, lanes.count, copy.data()) - lanes.count;
  return ConvertTo(Tag<float>(), PromoteTo(Tag<int32_t>(), LoadU(FlagBytes(), first)));
}

template <formula::Operand kKind, class At>
HWY_INLINE V Fetch(const At& at, const Arrays& io, int index, uint64_t key) {
  if constexpr (kKind == formula::kFull) return at.Full(io.in(index));
  if constexpr (kKind == formula::kA) return at.A(io.in(index));
  if constexpr (kKind == formula::kB) return at.B(io.in(index));
  if constexpr (kKind == formula::kScalar) return Splat(*io.in(index));
  if constexpr (kKind == formula::kFlags) return LoadFlags(at.lanes, io.in<uint8_t>(index));
  if constexpr (kKind == formula::kRandom) return UnitFloat(Threefry(key, at.lanes.index).low);
}

template <class At>
HWY_INLINE void Put(const At& at, V result, const Arrays& io) {
  at.Store(result, io.out(0));
}

template <class At, size_t kCount>
HWY_INLINE void Put(const At& at, const std::array<V, kCount>& results, const Arrays& io) {
  DOPPIO_UNROLL
  for (size_t i = 0; i < kCount; ++i) {
    if (io.out(i) != nullptr) at.Store(results[i], io.out(i));
  }
}

template <class At>
HWY_INLINE void Put(const At& at, const Flagged& result, const Arrays& io) {
  at.Store(result.value, io.out(0));
  if (io.out<uint8_t>(1) == nullptr) return;
  std::array<uint8_t, kLanes<float>> flags;
  StoreU(DemoteTo(FlagBytes(), ConvertTo(Tag<int32_t>(), result.flag)), FlagBytes(), flags.data());
  const bool whole = std::is_same_v<decltype(at.lanes), FullLanes<float>>;
  std::copy_n(flags.data(), whole ? kLanes<float> : at.lanes.count,
              io.out<uint8_t>(1) + at.lanes.index);
}

template <class F, class At, size_t... kIndex>
HWY_INLINE void Compute(const F& f, const At& at, const Arrays& io, uint64_t key,
                        std::index_sequence<kIndex...>) {
  Put(at, Evaluate(f, Fetch<F::kOperands[kIndex]>(at, io, kIndex, key)...), io);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
