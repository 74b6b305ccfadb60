#include "doppio/operators/conv/conv.h"

#include "doppio/base/lists.h"
#include "doppio/base/text.h"

namespace doppio::ops {

void ConvArgs::Describe(Schema& op) {
  if (transposed) {
    op.Input("X", kFloat32, "[N, M, ...], or [N, ..., M] for NHWC.");
    op.Input("W", kFloat32, "[M, C / group, ...], or [M, ..., C / group] for NHWC.");
    op.Arg("group", group, "Splits the channels into convolutions of their own.").AtLeast(1);
    return window.DescribeTransposed(op);
  }
  op.Input("X", kFloat32, "[N, C, ...], or [N, ..., C] for NHWC.");
  op.Input("W", kFloat32, "M filters: [M, C / group, ...], or [M, ..., C / group] for NHWC.");
  op.Arg("group", group, "Splits the channels into convolutions of their own; C for depthwise.")
      .AtLeast(1);
  op.Engine(engine);
  window.Describe(op);
}

Convolution ConvArgs::Resolve(const InputSpec& x, const InputSpec& w) const {
  const Shape kernel = window.KernelOf(x, w);
  const int64_t channels = window.Channels(x);
  const int64_t filters = w.shape[0];
  if (transposed) {
    Require(filters == channels, "X {} has {} channels, but W {} takes {}", x, channels, w,
            filters);
    Require(channels % group == 0, "the {} channels of X {} do not split into {} groups", channels,
            x, group);
    return {window.SlideBack(x, kernel, Shape{window.Channels(w), group}.elements()), filters,
            group};
  }
  Require(channels % group == 0 && channels / group == window.Channels(w),
          "X {} has {} channels, but W {} takes {} in each of {} group{}", x, channels, w,
          window.Channels(w), group, group == 1 ? "" : "s");
  Require(filters % group == 0, "the {} filters of W {} do not split into {} groups", filters, w,
          group);
  return {window.Slide(x, kernel), filters, group,
          internal::Contains(internal::SplitList(engine, ','), "DIRECT")};
}

void ConvForward::Describe(Schema& op) {
  args.Describe(op);
  op.OptionalInput("b", kFloat32, args.transposed ? "Bias, [C]." : "Bias, [M].");
  op.Output("Y", args.transposed ? "C channels, each of (size - 1) * stride + kernel + adj - pads."
                                 : "M channels, in X's order.");
  op.Arg("no_gradient_to_input", no_gradient_to_input, "Whether the backward pass leaves out dX.");
}

ConvParams ConvForward::Infer(Specs& io) const {
  const auto [x, w, b] = io.inputs<3>();
  ConvParams params = {args.Resolve(x, w), b.present, args.transposed};
  io.SetOutput(0, DType::kFloat32, args.OutputShape(params.conv));
  if (b.present) RequireSpec(b, {DType::kFloat32, {params.y().channels}});
  return params;
}

double ConvForward::Flops(const ConvParams& params) {
  return params.conv.Flops() + (params.bias ? static_cast<double>(params.y().elements()) : 0);
}

void ConvForward::Gradient(Backward& g) const {
  AffineGradientArgs::Emit(g, args.transposed ? ConvTransposeGradient::kName : ConvGradient::kName,
                           !no_gradient_to_input);
}

void ConvBackward::Describe(Schema& op) {
  args.Describe(op);
  outputs.Describe(op);
}

ConvGradientParams ConvBackward::Infer(Specs& io) const {
  const ConvParams forward = {args.Resolve(io.input(0), io.input(1)), false, args.transposed};
  const Shape y = args.OutputShape(forward.conv);
  return {forward, outputs.Infer(io, y, forward.y().channels)};
}

double ConvBackward::Flops(const ConvGradientParams& params) {
  return params.forward.conv.Flops() * (params.wanted.dx ? 2 : 1) +
         (params.wanted.db ? params.BiasGradient().Flops() : 0);
}

}  // namespace doppio::ops
