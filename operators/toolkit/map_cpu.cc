#include "doppio/operators/toolkit/toolkit_for.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/toolkit/map_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/simd/map-inl.h"
#include "doppio/operators/toolkit/compute-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

namespace {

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
