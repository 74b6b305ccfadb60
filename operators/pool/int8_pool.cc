#include "doppio/operators/pool/int8_pool.h"

#include "doppio/kernels/quantize/quantize.h"

namespace doppio::ops {

void Int8Pooling::Describe(Schema& op) {
  op.Input("X", kQUInt8, "[N, ..., C].");
  op.Output("Y", "One element for each window and channel.");
  if (args.kind == PoolArgs::kMax) {
    result.DescribeKept(op);
  } else {
    result.Describe(op);
    op.Arg("count_include_pad", count_include_pad,
           "Counts the padding in the divisor. If absent, it does so but for the engine DNNLOWP.")
        .Between(0, 1);
  }
  op.Arg("global_pooling", args.global_pooling, "Makes the whole image one window.");
  args.window_args.Describe(op);
}

Int8Pooling::Params Int8Pooling::Infer(Specs& io) const {
  Require(args.window_args.channels_last(), "the order must be NHWC");
  const InputSpec x = io.input(0);
  const bool max = args.kind == PoolArgs::kMax;
  PoolArgs resolved = args;
  resolved.count_include_pad =
      !max && (count_include_pad ? *count_include_pad == 1 : !result.is_dnnlowp());
  Pooling pooling = resolved.Resolve(x);
  pooling.count_include_pad = resolved.count_include_pad;  // Also what legacy_pad adds.
  for (const Extent& e : pooling.window.extents)
    Require(e.dilation == 1, "the dilation is {}, but must be 1", e.dilation);
  const Quantization y = max ? result.Kept(x) : result.Stated();
  io.SetOutput(0, DType::kQUInt8, pooling.window.OutputShape(pooling.window.channels), y);
  return {pooling, QuantizationOf(x), y, ClampFor(relu)};
}

Kernel Int8Pooling::Cpu(const Params& params, const CpuDevice& cpu) {
  return PrepareQuantizedPool(params.pooling, params.x, params.y, params.clamp, cpu);
}

}  // namespace doppio::ops
