#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/gemm/cublas.h"
#include "doppio/kernels/gemm/epilogue_cuda.h"

namespace doppio::ops {
namespace {

// (A, B) -> (A * B), for operands of one type.
Kernel PrepareCublasProducts(const GemmParams& g, const CudaDevice& gpu) {
  const int64_t products = g.BatchShape().elements();
  // One call takes the innermost batch axis.
  const WalkAxis inner = g.batch.empty() ? WalkAxis() : g.batch.back();
  const Cublas cublas(gpu, g.b.dtype);
  const auto run = [=](const Buffers& io) {
    for (int64_t i = 0; i < products; i += inner.size) {
      const Odometer at(g.batch, i);
      cublas.Multiply(
          io,
          {g.m, g.k, g.n, g.a.In(io.inputs[0]).From(0, 0, at.a()),
           g.b.In(io.inputs[1]).From(0, 0, at.b()), io.out<float>(0) + i * g.m * g.n, g.n},
          /*accumulate=*/false, {inner.size, inner.stride_a, inner.stride_b, g.m * g.n});
    }
  };
  Kernel kernel = {cublas.name(), run, cublas.scratch_bytes()};
  if (g.b.dtype != DType::kFloat32) kernel.operand_type = g.b.dtype;
  return kernel;
}

// The same for a float32 A, which is first rounded to the type of B.
Kernel PrepareRoundedProducts(GemmParams g, const CudaDevice& gpu) {
  const int64_t first = std::exchange(g.a.offset, 0);
  int64_t count = g.a.transposed ? (g.k - 1) * g.a.stride + g.m : (g.m - 1) * g.a.stride + g.k;
  for (const WalkAxis& axis : g.batch) count += (axis.size - 1) * axis.stride_a;
  g.a.dtype = g.b.dtype;
  const auto round = [=, storage = StorageOf(g.a.dtype)](const Buffers& io) {
    cuda::RoundOperand(QueueOf(io), count, io.in<float>(0) + first, {io.outputs[0], storage});
  };
  const Kernel products = PrepareCublasProducts(g, gpu);
  Chain chain;
  const Slot rounded = chain.Temporary(count * SizeOf(g.a.dtype));
  chain.Add({"round", round}, {In(0)}, {rounded});
  chain.Add(products, {rounded, In(1)}, {Out(0)});
  return chain.Finish(products.name);
}

Kernel PrepareGemmSums(const GemmParams& g, const CudaDevice& gpu) {
  const int64_t elements = g.ResultShape().elements();
  if (g.k == 0 || elements == 0) return PrepareZeros(elements * sizeof(float), gpu);
  return g.a.dtype == g.b.dtype ? PrepareCublasProducts(g, gpu) : PrepareRoundedProducts(g, gpu);
}

}  // namespace

Kernel PrepareGemm(const GemmParams& g, const CudaDevice& gpu) {
  const DType type = g.b.dtype;
  Require((type == DType::kFloat32 || type == DType::kFloat16 || type == DType::kBFloat16) &&
              (g.a.dtype == type || g.a.dtype == DType::kFloat32),
          "there is no CUDA kernel that multiplies {} by {} matrices", g.a.dtype, type);
  Require(!g.packed_b, "a matrix product on a GPU takes no packed operand");
  const Kernel layer =
      FollowedByEpilogue(PrepareGemmSums(g, gpu), {g.scale, g.bias, g.residual, g.clamp},
                         {g.BatchShape().elements() * g.m, g.n, 1});
  std::vector<Slot> inputs = {In(0), In(1)};
  size_t next = 2;
  for (const bool present : {g.scale, g.bias, g.residual})
    inputs.push_back(present ? In(next++) : Chain::None());
  return Rewired(layer, inputs, {Out(0)});
}

}  // namespace doppio::ops
