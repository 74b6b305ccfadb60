#include "doppio/operators/conv/conv.h"

#include "doppio/base/lists.h"
#include "doppio/base/text.h"

namespace doppio::ops {

FilterLayout Convolution::Filters() const {
  const int64_t channels = window.channels / groups;
  const int64_t area = window.Product(&Extent::kernel);
  return {groups,
          filters / groups,
          channels,
          area,
          taps(),
          window.channels_last ? 1 : area,
          window.channels_last ? channels : 1};
}

Convolution Convolution::Reversed() const {
  Convolution reversed = *this;
  std::swap(reversed.window.channels, reversed.filters);
  for (Extent& e : reversed.window.extents) {
    std::swap(e.in, e.out);
    e.pad_begin = (e.kernel - 1) * e.dilation - e.pad_begin;
    e.pad_end = (e.kernel - 1) * e.dilation - e.pad_end;
  }
  return reversed;
}

void ConvArgs::Describe(Schema& op) {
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
  Require(channels % group == 0 && channels / group == window.Channels(w),
          "X {} has {} channels, but W {} takes {} in each of {} group{}", x, channels, w,
          window.Channels(w), group, group == 1 ? "" : "s");
  Require(filters % group == 0, "the {} filters of W {} do not split into {} groups", filters, w,
          group);
  return {window.Slide(x, kernel), filters, group,
          internal::Contains(internal::SplitList(engine, ','), "DIRECT")};
}

void Conv::Describe(Schema& op) {
  args.Describe(op);
  op.OptionalInput("b", kFloat32, "Bias, [M].");
  op.Output("Y", "M channels, in X's order.");
  op.Arg("no_gradient_to_input", no_gradient_to_input, "Whether the backward pass leaves out dX.");
}

Conv::Plan Conv::Infer(Specs& io) const {
  const auto [x, w, b] = io.inputs<3>();
  const Convolution conv = args.Resolve(x, w);
  if (b.present) RequireSpec(b, {DType::kFloat32, {conv.filters}});
  io.SetOutput(0, DType::kFloat32, conv.window.OutputShape(conv.filters));
  return {conv, b.present};
}

double Conv::Flops(const Plan& plan) {
  return plan.conv.Flops() + (plan.bias ? static_cast<double>(plan.conv.output().elements()) : 0);
}

void ConvGradient::Describe(Schema& op) {
  args.Describe(op);
  outputs.Describe(op);
}

ConvGradient::Plan ConvGradient::Infer(Specs& io) const {
  const Convolution conv = args.Resolve(io.input(0), io.input(1));
  return {conv, outputs.Infer(io, conv.window.OutputShape(conv.filters), conv.filters)};
}

double ConvGradient::Flops(const Plan& plan) {
  return plan.conv.Flops() * (plan.wanted.dx ? 2 : 1) +
         (plan.wanted.db ? plan.BiasGradient().Flops() : 0);
}

}  // namespace doppio::ops
