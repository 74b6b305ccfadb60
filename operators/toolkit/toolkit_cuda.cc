#include "doppio/operators/cuda/host.h"
#include "doppio/operators/toolkit/toolkit_for.h"
#include "doppio/operators/toolkit/toolkit_kernels.h"

namespace doppio::ops {

Kernel PrepareMap(const Formula& formula, const Domain& domain, const CudaDevice&) {
  const int64_t count = domain.full.elements();
  const bool same = domain.a.elements() == count && domain.b.elements() == count;
  return {same ? "elementwise" : "broadcast",
          [=, indexer = IndexerOf(domain.full, domain.a, domain.b)](const Buffers& io) {
            cuda::MapFormula(QueueOf(io), formula, count, indexer, Arrays::Of(io), io.random_key);
          }};
}

Kernel PrepareSum(const Term& term, const Summation& summation, const CudaDevice&) {
  const cuda::FoldPlan plan(summation.from, summation.to, cuda::kPackSize<float>, sizeof(double));
  const auto run = [term, plan, scale = summation.scale](const Buffers& io) {
    cuda::SumTerms(QueueOf(io), term, plan, scale, Arrays::Of(io), io.scratch);
  };
  return {plan.pattern(), run, plan.scratch_bytes};
}

Kernel PrepareLoop(const Body& body, const Loop& loop, const CudaDevice&) {
  Kernel kernel = {"loop", [body, count = loop.count](const Buffers& io) {
                     cuda::RunLoop(QueueOf(io), body, count, Arrays::Of(io));
                   }};
  if (loop.explain) {
    kernel.gpu.explain = [explain = loop.explain](int64_t position,
                                                  const internal::FaultValues& values) {
      explain(position, values[0]);
    };
  }
  return kernel;
}

// Neighbouring threads write neighbouring elements.
Kernel PrepareRearrangement(const Rearrangement& plan, const CudaDevice& gpu) {
  const body::MoveElement move = {{SizeOf(plan.dtype)}, IndexerOf(plan.axes), plan.from, plan.to};
  Kernel kernel = PrepareLoop(move, {plan.elements()}, gpu);
  kernel.name = "strided";
  return kernel;
}

}  // namespace doppio::ops
