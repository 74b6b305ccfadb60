#include "doppio/operators/toolkit/toolkit_for.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/toolkit/map_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/simd/map-inl.h"
#include "doppio/operators/toolkit/evaluate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

namespace {

using Bytes = hn::Rebind<uint8_t, Tag<float>>;

template <class L>
HWY_INLINE V LoadFlags(L lanes, const uint8_t* flags) {
  std::array<uint8_t, kLanes<float>> copy = {};
  const uint8_t* first = flags + lanes.index;
  if constexpr (!std::is_same_v<L, Whole<float>>)
    first = std::copy_n(first, lanes.count, copy.data()) - lanes.count;
  return ConvertTo(Tag<float>(), PromoteTo(Tag<int32_t>(), LoadU(Bytes(), first)));
}

template <formula::Operand kKind, class At>
HWY_INLINE V Fetch(const At& at, const Arrays& io, int index, uint64_t key) {
  if constexpr (kKind == formula::kFull) return at.Full(io.in(index));
  if constexpr (kKind == formula::kA) return at.A(io.in(index));
  if constexpr (kKind == formula::kB) return at.B(io.in(index));
  if constexpr (kKind == formula::kScalar) return Splat(*io.in(index));
  if constexpr (kKind == formula::kFlags) return LoadFlags(at.lanes, io.in<uint8_t>(index));
  if constexpr (kKind == formula::kRandom) return Fraction(Threefry(key, at.lanes.index).low);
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
  StoreU(DemoteTo(Bytes(), ConvertTo(Tag<int32_t>(), result.flag)), Bytes(), flags.data());
  const bool whole = std::is_same_v<decltype(at.lanes), Whole<float>>;
  std::copy_n(flags.data(), whole ? kLanes<float> : at.lanes.count,
              io.out<uint8_t>(1) + at.lanes.index);
}

template <class F, class At, size_t... kIndex>
HWY_INLINE void Compute(const F& f, const At& at, const Arrays& io, uint64_t key,
                        std::index_sequence<kIndex...>) {
  Put(at, Evaluate(f, Fetch<F::kOperands[kIndex]>(at, io, kIndex, key)...), io);
}

template <class F>
void Run(const F& f, const BroadcastWalk& walk, const Buffers& buffers) {
  const auto body = [f, io = Arrays::Of(buffers), key = buffers.random_key](auto at)
                        HWY_ATTR { Compute(f, at, io, key, OperandIndices<F>()); };
  if constexpr (!F::kReadsA && !F::kReadsB) {
    Map<float>(walk.elements, [body]<class L>(L lanes) HWY_ATTR {
      body(Site<L, false, false>{lanes, 0, 0, 0});
    });
  } else {
    // Only the loops that its operands can call for are compiled.
    ForAlignedRanges(walk.elements, [&](int64_t begin, int64_t end) HWY_ATTR {
      const bool a = walk.row.stride_a == 0;
      const bool b = walk.row.stride_b == 0;
      if (a && b) return MapRows<float, F::kReadsA, F::kReadsB>(walk, begin, end, body);
      if (a) return MapRows<float, F::kReadsA, false>(walk, begin, end, body);
      if (b) return MapRows<float, false, F::kReadsB>(walk, begin, end, body);
      MapRows<float, false, false>(walk, begin, end, body);
    });
  }
}

}  // namespace

Kernel MapKernel(const Formula& formula, const Domain& domain) {
  const BroadcastWalk walk(domain.full, domain.a, domain.b);
  const bool same = domain.a.elements() == walk.elements && domain.b.elements() == walk.elements;
  return {same ? "elementwise" : "broadcast", [formula, walk](const Buffers& io) HWY_ATTR {
            if (walk.elements == 0) return;
            std::visit([&](const auto& f) HWY_ATTR { Run(f, walk, io); }, formula);
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(MapKernel);

Kernel PrepareMap(const Formula& formula, const Domain& domain, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(MapKernel)(formula, domain);
}

}  // namespace doppio::ops
#endif
