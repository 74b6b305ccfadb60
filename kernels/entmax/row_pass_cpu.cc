// Picks how the CPU runs a RowPass: in tiles for short rows, and one at a time for long ones.
#include "doppio/kernels/entmax/row_pass.h"
#include "doppio/runtime/tensor/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/entmax/row_pass_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/entmax/apply-inl.h"
#include "doppio/kernels/entmax/long_rows-inl.h"
#include "doppio/kernels/entmax/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <class T>
RowKernel<T> RowKernelOf(RowFunction function) {
  return VisitRowFunction<RowFunction::kLoss>(
      function, [](auto known) -> RowKernel<T> { return ApplyToRows<known.value, LaneRows<T>>; });
}
template RowKernel<float> RowKernelOf<float>(RowFunction);
template RowKernel<double> RowKernelOf<double>(RowFunction);

template <class T, class Runner>
Kernel MakeKernel(const RowPass& pass, const CpuDevice& cpu) {
  const int64_t count = Runner::Count(pass.layout);
  const size_t bytes = internal::AlignUp(Runner::ScratchVectors(pass) * sizeof(Vec<T>));
  // An element costs several times as much as in an element-wise loop.
  const int64_t cost = 4 * pass.layout.length * internal::CeilDiv(pass.layout.rows(), count);
  const RowKernel<T> function = RowKernelOf<T>(pass.function);
  const auto run = [=](const Buffers& io) HWY_ATTR {
    const RowJob<T> job = {pass, function, io};
    ParallelForDynamic(count, cost, [&](Share share) HWY_ATTR {
      Runner(job, io.scratch + share.worker * bytes).Run(share.begin, share.end);
      hwy::FlushStream();
    });
  };
  return {std::string(Runner::kName), run, std::min<int64_t>(cpu.threads, count) * bytes};
}

Kernel RowPassKernel(const RowPass& pass, const CpuDevice& cpu) {
  return kFloats.Visit(pass.dtype, [&]<class T>(T) {
    return pass.layout.length <= Tiles<T>::MaxLength(pass) ? MakeKernel<T, Tiles<T>>(pass, cpu)
                                                           : MakeKernel<T, LongRows<T>>(pass, cpu);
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
