#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/copy/copy_kernels.h"
#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/reduce/reduce_kernels.h"
#include "doppio/kernels/reduce/reduction.h"

namespace doppio::ops {
namespace {

template <class Fold, class T = typename Fold::Element>
Kernel FoldKernel(const Reduction& reduction) {
  if (reduction.from.elements() == 0) {
    return {"empty", [count = reduction.to.elements()](const Buffers& io) {
              cuda::FillWith(QueueOf(io), count, kEmptyResult<Fold>, io.out<T>(0));
            }};
  }
  const cuda::FoldGrid grid(reduction.from, reduction.to, cuda::kPackSize<T>,
                            sizeof(typename Fold::Total));
  const auto run = [grid, scale = reduction.Scale()](const Buffers& io) {
    cuda::FoldKernels<Fold>::Run(QueueOf(io), grid, scale, io.in<T>(0), io.out<T>(0), io.scratch);
  };
  return {grid.pattern(), run, grid.scratch_bytes};
}

}  // namespace

Kernel PrepareReduction(const Reduction& reduction, const CudaDevice& gpu) {
  if (reduction.from.elements() == reduction.to.elements() &&
      reduction.reducer != Reducer::kNegatedSum) {
    return PrepareCopy(TensorSpec(reduction.dtype, reduction.to).bytes(), gpu);
  }
  return kNumbers.Visit(reduction.dtype, [&]<class T>(T) {
    if (reduction.reducer == Reducer::kMax) return FoldKernel<MinMaxOf<T, true>>(reduction);
    if (reduction.reducer == Reducer::kMin) return FoldKernel<MinMaxOf<T, false>>(reduction);
    return FoldKernel<SumOf<T>>(reduction);
  });
}

Kernel PrepareReductionGradient(const Reduction& reduction, const CudaDevice&) {
  const int64_t count = reduction.from.elements();
  const cuda::Indexer indexer = IndexerOf(reduction.from, reduction.from, reduction.to);
  return kFloats.Visit(reduction.dtype, [&]<class T>(T) -> Kernel {
    using Kernels = cuda::ReduceGradientKernels<T>;
    if (reduction.IsExtreme()) {
      return {"select", [=](const Buffers& io) {
                Kernels::Select(QueueOf(io), count, indexer, io.in<T>(0), io.in<T>(1), io.in<T>(2),
                                io.out<T>(0));
              }};
    }
    return {"broadcast", [=, scale = static_cast<T>(reduction.Scale())](const Buffers& io) {
              Kernels::Spread(QueueOf(io), count, indexer, scale, io.in<T>(0), io.out<T>(0));
            }};
  });
}

}  // namespace doppio::ops
