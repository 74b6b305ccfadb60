#include "doppio/operators/toolkit/toolkit_for.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/toolkit/sum_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/reduce/reduce-inl.h"
#include "doppio/operators/toolkit/evaluate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class F, class At, size_t... kIndex>
HWY_INLINE V TermAt(const F& f, const At& at, const Arrays& io, std::index_sequence<kIndex...>) {
  return Evaluate(
      f, (F::kOperands[kIndex] == formula::kB ? at.B(io.in(kIndex)) : at.Full(io.in(kIndex)))...);
}

template <class F>
void SumTerms(const F& f, const ReductionWalk& walk, double scale, const Buffers& buffers) {
  if constexpr (Gated<F>) {
    if (*buffers.in<float>(F::kOperands.size()) == 0) {
      std::fill_n(buffers.out<float>(0), walk.outputs, 0.0F);
      return;
    }
  }
  Reduce<SumFold<float>>(walk, scale, buffers.out<float>(0), buffers.scratch,
                         [f, io = Arrays::Of(buffers)](auto at)
                             HWY_ATTR { return TermAt(f, at, io, OperandIndices<F>()); });
}

Kernel SumOfTermsKernel(const Term& term, const Summation& summation) {
  const ReductionWalk walk(summation.from, summation.to);
  const auto run = [term, walk, scale = summation.scale](const Buffers& io) HWY_ATTR {
    std::visit([&](const auto& f) HWY_ATTR { SumTerms(f, walk, scale, io); }, term);
  };
  return {std::string(walk.pattern()), run, walk.scratch_bytes()};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SumOfTermsKernel);

Kernel PrepareSum(const Term& term, const Summation& summation, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(SumOfTermsKernel)(term, summation);
}

}  // namespace doppio::ops
#endif
