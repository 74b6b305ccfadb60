#include "doppio/operators/conv/transposed.h"
#include "doppio/operators/conv/parts.h"
#include "doppio/operators/families.h"

namespace doppio::ops {
namespace {

Shape InputShape(const Convolution& conv) {
  Window window = conv.window;
  for (Extent& extent : window.extents) extent.out = extent.in;
  return window.OutputShape(window.channels);
}

// With adj at the stride, the last row or column lies beyond every window. The libraries refuse
// such a convolution, so they get one without it.
class Trimmed {
 public:
  explicit Trimmed(const Convolution& whole) : conv(whole), whole_(InputShape(whole)) {
    for (Extent& e : conv.window.extents) {
      if (e.pad_end < 0) e.in += std::exchange(e.pad_end, 0);
    }
    part_ = InputShape(conv);
  }

  Slot Read(const Toolkit& tools, Chain& chain, Slot image) const {
    if (part_ == whole_) return image;
    const Slot part = TemporaryFloats(chain, part_);
    chain.Add(tools.Rearrange(Cut()), {image}, {part});
    return part;
  }

  void Write(const Toolkit& tools, Chain& chain, const Kernel& kernel,
             const std::vector<Slot>& inputs, Slot image) const {
    if (part_ == whole_) return chain.Add(kernel, inputs, {image});
    const Slot part = TemporaryFloats(chain, part_);
    chain.Add(kernel, inputs, {part});
    chain.Add(tools.Zeros(whole_.elements() * sizeof(float)), {}, {image});
    chain.Add(tools.Rearrange(Cut().Reversed()), {part}, {image});
  }

  Convolution conv;

 private:
  Rearrangement Cut() const {
    return Rearrangement::Between(DType::kFloat32, part_, whole_, part_);
  }

  Shape whole_;
  Shape part_;
};

Kernel PrepareForward(const Toolkit& tools, const Convolution& conv, bool bias) {
  const ChannelView y = conv.input();
  const Trimmed trimmed(conv);
  const Kernel products = HasNoProducts(trimmed.conv)
                              ? tools.Zeros(trimmed.conv.input().elements() * sizeof(float))
                              : tools.ConvolveBack(trimmed.conv);
  Chain chain;
  trimmed.Write(tools, chain, products, {In(1), In(0)}, Out(0));
  if (bias) {
    chain.Add(
        tools.Combine(Arithmetic::kAdd, {DType::kFloat32, y.shape(), y.channel_shape(), y.shape()}),
        {Out(0), In(2)}, {Out(0)});
  }
  return chain.Finish(products.name);
}

Kernel PrepareGradients(const Toolkit& tools, const Convolution& conv,
                        const AffineGradients& wanted) {
  const Trimmed trimmed(conv);
  Chain chain;
  if (wanted.db)
    chain.Add(tools.Total(conv.input().shape(), conv.input().channel_shape()), {In(2)},
              {Out(*wanted.db)});
  const Slot dy = trimmed.Read(tools, chain, In(2));
  const Kernel dw = tools.Of<ConvGradient>({trimmed.conv, {}});
  chain.Add(dw, {dy, In(1), In(0)}, {Out(0)});
  if (wanted.dx && conv.output().elements() > 0)
    chain.Add(tools.Of<Conv>({trimmed.conv, /*bias=*/false}), {dy, In(1)}, {Out(*wanted.dx)});
  return chain.Finish(dw.name);
}

struct ConvTransposeGradient : TransposedArgs {
  static constexpr std::string_view kName = "ConvTransposeGradient";
  static constexpr std::string_view kDoc = "The gradients of ConvTranspose.";
  AffineGradientArgs outputs;

  void Describe(Schema& op) {
    DescribeArgs(op);
    outputs.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const Convolution conv = Resolve(io.input(0), io.input(1));
    const AffineGradients wanted = outputs.Infer(io, InputShape(conv), conv.window.channels);
    return {conv.Flops() * (wanted.dx ? 2 : 1) + PerElement(wanted.db ? 1 : 0, InputShape(conv)),
            [=](const Toolkit& tools) { return PrepareGradients(tools, conv, wanted); }};
  }
};

}  // namespace

void TransposedArgs::DescribeArgs(Schema& op) {
  op.Input("X", kFloat32, "[N, M, ...], or [N, ..., M] for NHWC.");
  op.Input("W", kFloat32, "[M, C / group, ...], or [M, ..., C / group] for NHWC.");
  op.Arg("group", group, "Splits the channels into convolutions of their own.").AtLeast(1);
  window.DescribeTransposed(op);
}

Convolution TransposedArgs::Resolve(const InputSpec& x, const InputSpec& w) const {
  const Shape kernel = window.KernelOf(x, w);
  const int64_t filters = window.Channels(x);
  Require(w.shape[0] == filters, "X {} has {} channels, but W {} takes {}", x, filters, w,
          w.shape[0]);
  Require(filters % group == 0, "the {} channels of X {} do not split into {} groups", filters, x,
          group);
  return {window.SlideBack(x, kernel, Shape{window.Channels(w), group}.elements()), filters, group};
}

void ConvTranspose::Describe(Schema& op) {
  DescribeArgs(op);
  op.OptionalInput("b", kFloat32, "Bias, [C].");
  op.Output("Y", "C channels, each of (size - 1) * stride + kernel + adj - pads.");
  op.Arg("no_gradient_to_input", no_gradient_to_input, "Whether the backward pass leaves out dX.");
}

Recipe ConvTranspose::Infer(Specs& io) const {
  const Convolution conv = Resolve(io.input(0), io.input(1));
  const bool bias = io.input(2).present;
  if (bias) RequireSpec(io.input(2), {DType::kFloat32, {conv.window.channels}});
  io.SetOutput(0, DType::kFloat32, InputShape(conv));
  return {conv.Flops() + PerElement(bias ? 1 : 0, InputShape(conv)),
          [=](const Toolkit& tools) { return PrepareForward(tools, conv, bias); }};
}

Family TransposedConvolutions() { return kFamily<ConvTranspose, ConvTransposeGradient>; }

}  // namespace doppio::ops
