#include "doppio/operators/fused/packed.h"

namespace doppio::ops {

void PackedLayer::DescribeEpilogue(Schema& op) {
  op.Input("scale", kFloat32, "One for each filter.");
  op.Input("shift", kFloat32, "The same.");
  op.OptionalInput("residual", kFloat32, "Shaped like Y.");
  op.Output("Y", "The result.").InPlace({kResidual});
  op.Arg("rectify", rectify, "Whether it ends with Relu.");
}

void PackedLayer::SetResult(Specs& io, const Shape& shape) {
  if (io.input(kResidual).present) RequireSpec(io.input(kResidual), {DType::kFloat32, shape});
  io.SetOutput(0, DType::kFloat32, shape);
}

FilterLayout PackedLayoutOf(const Convolution& conv) {
  FilterLayout layout = conv.Filters();
  if (IsDepthwise(conv)) std::swap(layout.groups, layout.filters);
  return layout;
}

void PackedConv::Describe(Schema& op) {
  args.Describe(op);
  DescribeEpilogue(op);
}

// The filters are [strips, height, width, channels, kStrip].
PackedConv::Plan PackedConv::Infer(Specs& io) const {
  InputSpec w = io.input(kFilters);
  w.shape = w.shape.Before(4).With(0, io.input(kScale).shape.elements());
  const Convolution conv = args.Resolve(io.input(kX), w);
  Require(conv.input().elements() > 0, "X is empty");
  SetResult(io, conv.window.OutputShape(conv.filters));
  return {conv, rectify};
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
  return {{.m = m, .k = k, .n = n, .bias = true}, rectify};
}

}  // namespace doppio::ops
