#include "doppio/operators/sampling/int8_roi_align.h"

#include "doppio/kernels/compose/toolkit_for.h"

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
  const auto [x, rois] = io.inputs<2>();
  const Recipe recipe = plain.Infer(io);
  const Shape y = {rois.shape[0], plain.pooled_h, plain.pooled_w, x.shape[3]};
  io.SetOutput(0, DType::kQUInt8, y, result.Stated());
  return {recipe, {x.dtype, x.shape, QuantizationOf(x)}, {x.dtype, y, result.Stated()}};
}

Kernel Int8RoIAlign::Cpu(const Params& params, const CpuDevice& cpu) {
  const Kernel kernel = params.plain.build(ToolkitFor(cpu, formula::SamplingFormulas()));
  return ThroughFloat32(kernel, params.x, params.y, cpu);
}

}  // namespace doppio::ops
