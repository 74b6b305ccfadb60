// Compiles the formulas that DOPPIO_FORMULAS lists for each SIMD target, and defines its Cpu(). A
// family's formulas_cpu.cc includes this last.
#include "doppio/kernels/formula/compute-inl.h"
#include "doppio/kernels/formula/prepare.h"
#include "doppio/kernels/reduce/reduce-inl.h"
#include "doppio/kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {
namespace {

template <class F>
void MapFormula(const F& f, const BroadcastWalk& walk, const Buffers& buffers) {
  const auto body = [f, io = Arrays::Of(buffers), key = buffers.random_key](auto at)
                        HWY_ATTR { Compute(f, at, io, key, typename F::Indices()); };
  if constexpr (!F::kReadsA && !F::kReadsB) {
    Map<float>(walk.elements, [body]<class L>(L lanes) HWY_ATTR {
      body(BroadcastLanes<L, false, false>{lanes, 0, 0, 0});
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

template <class F>
Kernel MapKernel(const void* formula, const OperandShapes& shapes) {
  return {shapes.KernelName(),
          [f = *static_cast<const F*>(formula),
           walk = BroadcastWalk(shapes.full, shapes.a, shapes.b)](const Buffers& io) HWY_ATTR {
            if (walk.elements > 0) MapFormula(f, walk, io);
          }};
}

template <class F, class At, size_t... kIndex>
HWY_INLINE V TermAt(const F& f, const At& at, const Arrays& io, std::index_sequence<kIndex...>) {
  return Evaluate(
      f, (F::kOperands[kIndex] == formula::kB ? at.B(io.in(kIndex)) : at.Full(io.in(kIndex)))...);
}

template <class F>
Kernel SumKernel(const void* term, const Summation& sum) {
  const ReductionWalk walk(sum.from, sum.to);
  const auto run = [f = *static_cast<const F*>(term), walk,
                    scale = sum.scale](const Buffers& buffers) HWY_ATTR {
    if (formula::Gated<F> && *buffers.in<float>(F::kOperands.size()) == 0) {
      std::fill_n(buffers.out<float>(0), walk.outputs, 0.0F);
      return;
    }
    Reduce<SumFold<float>>(walk, scale, buffers.out<float>(0), buffers.scratch,
                           [f, io = Arrays::Of(buffers)](auto at)
                               HWY_ATTR { return TermAt(f, at, io, typename F::Indices()); });
  };
  return {std::string(walk.pattern()), run, walk.scratch_bytes()};
}

template <class... M, class... S>
const CpuFormulas* Compile(List<M...>, List<S...>) {
  return new CpuFormulas{{{typeid(M), &MapKernel<M>}...}, {{typeid(S), &SumKernel<S>}...}};
}

const CpuFormulas* ForThisTarget() {
  static const CpuFormulas* const compiled =
      Compile(DOPPIO_FORMULAS::Maps(), DOPPIO_FORMULAS::Sums());
  return compiled;
}

}  // namespace
}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(ForThisTarget);

// NOLINTNEXTLINE(misc-definitions-in-headers): each family defines its own.
const CpuFormulas& DOPPIO_FORMULAS::Cpu() { return *HWY_DYNAMIC_DISPATCH(ForThisTarget)(); }

}  // namespace doppio::ops
#endif
