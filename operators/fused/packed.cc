#include "doppio/operators/fused/packed.h"

namespace doppio::ops {

void PackedLayer::DescribeEpilogue(Schema& op) {
  op.Input("scale", kFloat32, "One for each filter.");
  op.Input("shift", kFloat32, "The same.");
  op.OptionalInput("residual", kFloat32, "Shaped like Y.");
  op.Output("Y", "The result.").InPlace({kResidual});
  op.Arg("low", clamp.low, "The least result; 0 for Relu.");
  op.Arg("high", clamp.high, "The greatest.");
}

void PackedLayer::SetResult(Specs& io, const Shape& shape) {
  if (io.input(kResidual).present) RequireSpec(io.input(kResidual), {DType::kFloat32, shape});
  io.SetOutput(0, DType::kFloat32, shape);
}

// The filters are [strips, height, width, channels, kStrip].
Convolution ResolvePacked(const ConvArgs& args, const InputSpec& x, const Specs& io, int filters) {
  InputSpec w = io.input(filters);
  w.shape = w.shape.Before(4).With(0, io.input(filters + 1).shape.elements());
  Require(x.shape.elements() > 0, "X is empty");
  return args.Resolve(x, w);
}

void PackedConv::Describe(Schema& op) {
  args.Describe(op);
  DescribeEpilogue(op);
  op.Arg("first_channel", first_channel, "Where its channels start in Y.");
  op.Arg("all_channels", all_channels, "Those of Y, if it has others too.");
}

PackedConv::Plan PackedConv::Infer(Specs& io) const {
  Convolution conv = ResolvePacked(args, io.input(kX), io, kFilters);
  if (all_channels > 0) conv.other_channels = all_channels - conv.filters;
  SetResult(io, conv.window.OutputShape(conv.filters + conv.other_channels));
  return {conv, clamp, first_channel, all_channels == 0 && io.input(kResidual).present};
}

double PackedConv::Bytes(const Plan& plan) {
  const Convolution& conv = plan.conv;
  const int64_t weights = conv.filters * (conv.taps() + 2);
  return sizeof(float) * static_cast<double>(conv.input().elements() + weights +
                                             conv.output().elements() * (plan.residual ? 2 : 1));
}

void PackedFC::Describe(Schema& op) {
  op.Input("X", kFloat32, "Activations.");
  op.Input("W", kFloat32, "[strips, K, kStrip]");
  op.Arg("axis", axis, "The first axis of X that folds into K.");
  DescribeEpilogue(op);
}

PackedFC::Plan PackedFC::Infer(Specs& io) const {
  const InputSpec x = io.input(kX);
  const auto [m, k] = x.AsMatrix(axis);
  Require(k == io.input(kFilters).shape[1], "X {} does not match the weights", x);
  const int64_t n = io.input(kScale).shape.elements();
  SetResult(io, x.shape.Before(x.Axis(axis)).Append({n}));
  return {{.m = m, .k = k, .n = n, .bias = true}, clamp};
}

}  // namespace doppio::ops
