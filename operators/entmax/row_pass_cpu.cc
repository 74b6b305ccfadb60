#include "doppio/operators/common/chain.h"
#include "doppio/operators/entmax/row_pass.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/entmax/row_pass_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/entmax/apply-inl.h"
#include "doppio/operators/entmax/long_rows-inl.h"
#include "doppio/operators/entmax/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
RowKernel<T> KernelFor(RowFunction function) {
  return VisitRowFunction<RowFunction::kSparsemax, RowFunction::kLoss>(
      function, [](auto known) -> RowKernel<T> { return ApplyToRows<known.value, Rows<T>>; });
}

// Up to this length, working on every entry costs less than finding those that matter.
int64_t LongestInLanes(RowFunction function) {
  switch (function) {
    case RowFunction::kSparsemax:
    case RowFunction::kEntmax15:
    case RowFunction::kSparsemaxGradient:
    case RowFunction::kEntmax15Gradient:
    case RowFunction::kBudgetGradient:
      return 256;
    default:
      return 96;
  }
}

template <class T, class Walk>
Kernel WalkingKernel(const RowPass& pass, const CpuDevice& cpu) {
  const int64_t count = Walk::Count(pass.layout);
  const size_t bytes =
      internal::AlignUp(Walk::kArrays * Walk::Vectors(pass.layout) * sizeof(Vec<T>));
  // An element takes several times the work of a plain pass.
  const int64_t cost = 4 * pass.layout.length * internal::CeilDiv(pass.layout.rows(), count);
  const auto run = [=, function = KernelFor<T>(pass.function)](const Buffers& io) HWY_ATTR {
    const RowJob<T> job(pass, function, io);
    ParallelForDynamic(count, cost, [&](Share share) HWY_ATTR {
      Walk walk(job, io.scratch + share.worker * bytes);
      for (int64_t i = share.begin; i < share.end; ++i) walk.Run(i);
      hwy::FlushStream();
    });
  };
  return {std::string(Walk::kName), run, std::min<int64_t>(cpu.threads, count) * bytes};
}

Kernel RowPassKernel(const RowPass& pass, const CpuDevice& cpu) {
  // A tile of rows that lie side by side is cheap to fetch, as long as it stays in the cache.
  constexpr int64_t kLongestSideBySide = 4096;
  return kFloats.Visit(pass.dtype, [&]<class T>(T) {
    const int64_t longest =
        Tiles<T>::SideBySide(pass.layout) ? kLongestSideBySide : LongestInLanes(pass.function);
    return pass.layout.length <= longest ? WalkingKernel<T, Tiles<T>>(pass, cpu)
                                         : WalkingKernel<T, LongRows<T>>(pass, cpu);
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(RowPassKernel);

Kernel PrepareRowPass(const RowPass& pass, const CpuDevice& cpu) {
  const int64_t rows = pass.layout.rows();
  if (rows > 0 && pass.layout.length > 0) return HWY_DYNAMIC_DISPATCH(RowPassKernel)(pass, cpu);
  return {"empty", [bytes = rows * SizeOf(pass.dtype)](const Buffers& io) {
            if (io.out<void>(1) != nullptr) std::fill_n(io.out<char>(1), bytes, 0);
          }};
}

}  // namespace doppio::ops
#endif
