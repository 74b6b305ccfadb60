#include "doppio/compiler/fused/packed.h"

#include "doppio/kernels/layout/broadcast.h"

namespace doppio::ops {

void PackedLayer::DescribeEpilogue(Schema& op) {
  op.Input("scale", kFloat32, "One for each filter.");
  op.Input("shift", kFloat32, "The same.");
  op.OptionalInput("residual", kFloat32, "Added before the clamp.");
  DescribeResult(op);
}

void PackedLayer::DescribeResult(Schema& op) {
  op.Output("Y", "The result.").InPlace({kResidual});
  op.Arg("low", clamp.low, "The least result; 0 for Relu.");
  op.Arg("high", clamp.high, "The greatest.");
  op.Arg("broadcast_residual", broadcast_residual, "As Add does, and Sum does not.");
}

PackedLayer::BroadcastResidual PackedLayer::SetResult(Specs& io, const Shape& shape,
                                                      int residual) const {
  const InputSpec other = io.input(residual);
  io.SetOutput(0, DType::kFloat32, shape);
  if (!other.present || other.shape == shape) return std::nullopt;
  const std::optional<Shape> y = BroadcastShape(shape, other.shape);
  Require(broadcast_residual && y, "{} cannot be added to the layer's result, which is {}", other,
          shape);
  io.SetOutput(0, DType::kFloat32, *y);
  // Leading axes of size 1 change no element's place.
  if (shape.elements() == y->elements() && other.shape.elements() == y->elements())
    return std::nullopt;
  ElementwiseChain::Params chain = {0, shape, {{ElementwiseChain::kAdd, 1, other.shape, *y}}};
  if (clamp) chain.links.push_back({ElementwiseChain::kClamp, 0, {}, *y, clamp});
  return chain;
}

void GpuLayerArgs::Describe(Schema& op) {
  op.Arg("plain_weights", plain_weights, "W is laid out as for Conv or FC, and is not packed.");
  op.Arg("scales", scales, "Off if the scale is all ones, so that a GPU need not read it.");
  op.Arg("shifts", shifts, "Off if the shift is all zeros too.");
}

Kernel PrepareEmptyConv(const Convolution& conv, Clamp clamp) {
  return {"padding", [y = conv.output(), others = conv.other_channels, clamp](const Buffers& io) {
            const Epilogue epilogue = EpilogueOf(io, clamp);
            for (int64_t pixel = 0; pixel < y.outer; ++pixel) {
              for (int64_t c = 0, i = pixel * (y.channels + others); c < y.channels; ++c, ++i) {
                const float sum =
                    epilogue.shift[c] + (epilogue.residual ? epilogue.residual[i] : 0);
                io.out<float>(0)[i] = std::min(std::max(sum, clamp.low), clamp.high);
              }
            }
          }};
}

// The filters are [panels, spatial axes..., channels, kPanelWidth].
Convolution ResolvePacked(const ConvArgs& args, const InputSpec& x, const Specs& io, int filters) {
  InputSpec w = io.input(filters);
  w.shape = w.shape.Before(w.shape.rank() - 1).With(0, io.input(filters + 1).shape.elements());
  return args.Resolve(x, w);
}

void PackedConv::Describe(Schema& op) {
  op.Input("X", kFloat32, "[N, ..., C]");
  op.Input("W", kFilterTypes, "[panels, ..., C / group, kPanelWidth]");
  op.Arg("group", args.group, "As for Conv.").AtLeast(1);
  op.Engine(args.engine);
  args.window.Describe(op);
  DescribeEpilogue(op);
  on_gpu.Describe(op);
  op.Arg("first_channel", first_channel, "Where its channels start in Y.");
  op.Arg("all_channels", all_channels, "Those of Y, if it has others too.");
}

PackedConv::Params PackedConv::Infer(Specs& io) const {
  const InputSpec x = io.input(kX);
  Convolution conv = on_gpu.plain_weights ? args.Resolve(x, io.input(kFilters))
                                          : ResolvePacked(args, x, io, kFilters);
  if (all_channels > 0) conv.other_channels = all_channels - conv.filters;
  const Shape y = conv.window.OutputShape(conv.filters + conv.other_channels);
  const DType type = io.input(kFilters).dtype;
  if (BroadcastResidual chain = SetResult(io, y))
    return {conv, Clamp(), 0, false, chain, type, on_gpu};
  const bool residual = all_channels == 0 && io.input(kResidual).present;
  return {conv, clamp, first_channel, residual, {}, type, on_gpu};
}

double PackedConv::Bytes(const Params& params) {
  const Convolution& conv = params.conv;
  const int64_t floats = conv.input().elements() + 2 * conv.filters +
                         conv.output().elements() * (params.residual ? 2 : 1);
  return static_cast<double>(floats * sizeof(float) +
                             conv.filters * conv.depth() * SizeOf(params.filter_type));
}

void PackedFC::Describe(Schema& op) {
  op.Input("X", kFloat32, "Activations.");
  op.Input("W", kFilterTypes, "[panels, K, kPanelWidth]");
  op.Arg("axis", axis, "The first axis of X that folds into K.");
  DescribeEpilogue(op);
  on_gpu.Describe(op);
}

PackedFC::Params PackedFC::Infer(Specs& io) const {
  const InputSpec x = io.input(kX);
  const auto [m, k] = x.AsMatrix(axis);
  Require(k == io.input(kFilters).shape[1], "X {} has {} features, but the weights take {}", x, k,
          io.input(kFilters).shape[1]);
  const int64_t n = io.input(kScale).shape.elements();
  const BroadcastResidual chain = SetResult(io, x.shape.Before(x.Axis(axis)).Append({n}));
  GemmParams gemm = GemmParams::Dense(m, k, n, false, /*transpose_b=*/on_gpu.plain_weights);
  gemm.b.dtype = io.input(kFilters).dtype;
  gemm.packed_b = !on_gpu.plain_weights;
  gemm.scale = on_gpu.scales;
  gemm.bias = on_gpu.shifts;
  gemm.residual = io.input(kResidual).present && !chain;
  gemm.clamp = chain ? Clamp() : clamp;
  return {gemm, chain};
}

Kernel PackedFC::Cpu(const Params& params, const CpuDevice& cpu) {
  Require(params.gemm.packed_b, "this layer was compiled for a GPU");
  const Kernel layer = PrepareGemm(params.gemm, cpu);
  return params.broadcast ? WithBroadcastResidual(layer, *params.broadcast, cpu) : layer;
}

}  // namespace doppio::ops
