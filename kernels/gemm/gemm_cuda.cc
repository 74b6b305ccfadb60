#include "doppio/kernels/gemm/cublas.h"

namespace doppio::ops {

Kernel PrepareGemm(const GemmParams& g, const CudaDevice& gpu) {
  Require(g.a.dtype == DType::kFloat32 && g.b.dtype == DType::kFloat32,
          "there is no CUDA kernel that multiplies {} by {} matrices", g.a.dtype, g.b.dtype);
  Require(!g.packed_b && g.only_adds_bias(),
          "a matrix product on a GPU takes no packed operand, scale, residual or clamp");
  const int64_t elements = g.ResultShape().elements();
  Kernel fill = PrepareBiasFill(g.bias, {g.n}, g.ResultShape(), gpu);
  if (g.k == 0 || elements == 0) return fill;

  // One call takes the innermost batch axis.
  const WalkAxis inner = g.batch.empty() ? WalkAxis() : g.batch.back();
  const Cublas cublas(gpu);
  const auto run = [=, fill = std::move(fill.run)](const Buffers& io) {
    if (g.bias) fill(io);
    for (int64_t i = 0; i * g.m * g.n < elements; i += inner.size) {
      const Odometer at(g.batch, i);
      cublas.Multiply(
          io,
          {g.m, g.k, g.n, g.a.In(io.inputs[0]).From(0, 0, at.a()),
           g.b.In(io.inputs[1]).From(0, 0, at.b()), io.out<float>(0) + i * g.m * g.n, g.n},
          /*accumulate=*/g.bias, inner);
    }
  };
  return {cublas.name(), run, cublas.scratch_bytes()};
}

}  // namespace doppio::ops
