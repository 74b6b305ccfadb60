#include "doppio/operators/sampling/int8_roi_align.h"

namespace doppio::ops {

void Int8RoIAlign::Describe(Schema& op) {
  op.Input("X", kQUInt8, "[N, H, W, C].");
  op.Input("RoIs", kFloat32, "As for RoIAlign.");
  op.Output("Y", "[R, pooled_h, pooled_w, C].");
  result.Describe(op);
  plain.DescribeArgs(op);
}

Int8RoIAlign::Params Int8RoIAlign::Infer(Specs& io) const {
  Require(plain.order.channels_last(), "the order must be NHWC");
  const InputSpec x = io.input(0);
  const RegionAlignment align = plain.Infer(io);
  const Shape y = align.y();
  io.SetOutput(0, DType::kQUInt8, y, result.Stated());
  return {align, {x.dtype, x.shape, QuantizationOf(x)}, {x.dtype, y, result.Stated()}};
}

Kernel Int8RoIAlign::Cpu(const Params& params, const CpuDevice& cpu) {
  return ThroughFloat32(RoIAlign::Cpu(params.plain, cpu), params.x, params.y, cpu);
}

}  // namespace doppio::ops
