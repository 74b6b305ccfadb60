#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/formula/prepare.h"
#include "doppio/kernels/reduce/fold_grid.h"

namespace doppio::ops {

Kernel PrepareMap(const AnyFormula& f, const OperandShapes& shapes, const CudaFormulas& all) {
  return {shapes.KernelName(),
          [f, launch = FindCompiled(all.maps, f), count = shapes.full.elements(),
           indexer = IndexerOf(shapes.full, shapes.a, shapes.b)](const Buffers& io) {
            launch(f.value.get(), QueueOf(io), Arrays::Of(io), count, indexer, io.random_key);
          }};
}

Kernel PrepareSum(const AnyFormula& f, const Summation& sum, const CudaFormulas& all) {
  const cuda::FoldGrid grid(sum.from, sum.to, cuda::kPackSize<float>, sizeof(double));
  const auto run = [=, launch = FindCompiled(all.sums, f), scale = sum.scale](const Buffers& io) {
    launch(f.value.get(), QueueOf(io), Arrays::Of(io), grid, scale, io.scratch);
  };
  return {grid.pattern(), run, grid.scratch_bytes};
}

Kernel PrepareLoop(const LoopBody& body, const Loop& loop, const CudaFormulas& all) {
  Kernel kernel = {"loop", [body, launch = FindCompiled(all.loops, body),
                            count = loop.count](const Buffers& io) {
                     launch(body.value.get(), QueueOf(io), Arrays::Of(io), count);
                   }};
  if (loop.report) {
    kernel.gpu.explain = [report = loop.report](int64_t position,
                                                const internal::FaultValues& values) {
      report(position, values[0]);
    };
  }
  return kernel;
}

}  // namespace doppio::ops
