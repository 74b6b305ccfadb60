#include "doppio/operators/linear/int8_fc.h"

#include "doppio/operators/linear/fc.h"

namespace doppio::ops {

void Int8FC::DescribeLayer(Schema& op) {
  layer.Describe(op, "Activations, viewed as [M, K].", "Weights, viewed as [N, K].");
  op.Arg("axis", axis, "The first axis of X that folds into K.");
  op.Arg("axis_w", axis_w, "The first axis of W that folds into K.");
}

void Int8FC::Describe(Schema& op) {
  DescribeLayer(op);
  op.Output("Y", "The axes of X before `axis`, then N.");
}

Int8FC::Params Int8FC::Infer(Specs& io) const {
  auto [gemm, y] = FCArgs{.axis = axis, .axis_w = axis_w}.Resolve(io.input(0), io.input(1));
  gemm.a.dtype = DType::kUInt8;
  return {gemm, layer.Infer(io, y)};
}

double Int8FC::Flops(const Params& params) {
  return params.gemm.Flops() + PerElement(params.layer.bias ? 1 : 0, params.layer.y);
}

Kernel Int8FC::Cpu(const Params& params, const CpuDevice& cpu) {
  const FilterLayout layout = {.groups = 1,
                               .filters = params.gemm.n,
                               .channels = params.gemm.k,
                               .taps = 1,
                               .filter_stride = params.gemm.k,
                               .channel_stride = 1};
  return params.layer.WithPacking(PrepareGemm(params.gemm, params.layer.requantization, cpu),
                                  PackedIntegerBytes(layout),
                                  [=](const IntegerWeights& weights, void* packed) {
                                    PackIntegerWeights(layout, weights, packed);
                                  });
}

}  // namespace doppio::ops
