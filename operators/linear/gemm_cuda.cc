#include "doppio/operators/linear/cublas.h"

namespace doppio::ops {

Kernel PrepareGemm(const Gemm& gemm, const CudaDevice& gpu) {
  Kernel start = PrepareGemmStart(gemm, gpu);
  if (gemm.k == 0 || gemm.c_elements() == 0) return start;

  // One call takes the innermost run of batch axes. There are others only in mixed broadcasts.
  const BroadcastWalk batches(gemm.batch_c, gemm.batch_a, gemm.batch_b);
  const Cublas cublas(gpu);
  const auto run = [=, start = std::move(start.run)](const Buffers& io) {
    if (gemm.bias) start(io);
    Odometer outer(batches.outer, 0);
    for (int64_t done = 0; done < batches.elements; done += batches.row.size, outer.Advance()) {
      cublas.Multiply(
          io, gemm,
          {io.in<float>(0) + outer.a() * gemm.m * gemm.k, gemm.transpose_a ? gemm.m : gemm.k},
          {io.in<float>(1) + outer.b() * gemm.k * gemm.n, gemm.transpose_b ? gemm.k : gemm.n},
          gemm.bias ? 1 : 0, {io.out<float>(0) + done * gemm.m * gemm.n, gemm.n}, batches.row);
    }
  };
  return {cublas.name(), run, cublas.scratch_bytes()};
}

}  // namespace doppio::ops
