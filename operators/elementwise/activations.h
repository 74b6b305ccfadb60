// Element-wise layers with a parameter for each channel, and Dropout.
#pragma once

#include "doppio/operators/elementwise/formulas.h"
#include "doppio/operators/order.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct SlopeArgs : Composed {
  Order order;
  bool broadcast = false;

  void DescribeArgs(Schema& op) {
    order.Describe(op);
    op.Arg("broadcast", broadcast,
           "The slope broadcasts to X by NumPy's rule, whatever the order.");
  }
  OperandShapes SlopeShapes(const InputSpec& x, const InputSpec& slope) const {
    if (slope.shape.elements() == 1) return {x.shape, {}};
    if (broadcast) {
      Require(BroadcastShape(x.shape, slope.shape) == x.shape, "{} does not broadcast to {}", slope,
              x);
      return {x.shape, slope.shape};
    }
    const ChannelView view = order.View(x);
    RequireElements(slope, view.channels, "channels");
    return {view.shape(), view.channel_shape()};
  }
};

struct PReluGradient : SlopeArgs {
  static constexpr std::string_view kName = "PReluGradient";
  static constexpr std::string_view kDoc = "The gradients of PRelu.";

  void Describe(Schema& op) {
    op.Input("Y", kFloat32, "The forward result.").ShapeOnly();
    op.Input("dY", kFloat32, "Its gradient.");
    op.Input("X", kFloat32, "The forward input.");
    op.Input("slope", kFloat32, "The forward slope.");
    op.Output("dX", "Shaped like X.").InPlace({1, 2});
    op.Output("dslope", "Shaped like the slope.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [y, dy, x, slope] = io.inputs<4>();
    RequireSpec(dy, x);
    const OperandShapes domain = SlopeShapes(x, slope);
    io.SetOutput(0, x.dtype, x.shape);
    io.SetOutput(1, x.dtype, slope.shape);
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Sum(formula::LeakedProduct(), {domain.full, domain.b}), {In(2), In(1)},
                {Out(1)});
      chain.Add(tools.Map(formula::Leaked(), domain), {In(2), In(1), In(3)}, {Out(0)});
    };
    return ChainRecipe("per-channel", PerElement(3, x.shape), links);
  }
};

struct PRelu : SlopeArgs {
  static constexpr std::string_view kName = "PRelu";
  static constexpr std::string_view kDoc = "Y = X if X > 0, else slope * X.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Input("slope", kFloat32, "One for all, or one for each channel.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [x, slope] = io.inputs<2>();
    io.SetOutput(0, x.dtype, x.shape);
    return {PerElement(1, x.shape), [domain = SlopeShapes(x, slope)](const Toolkit& tools) {
              return Rewired(tools.Map(formula::Leaked(), domain), {In(0), In(0), In(1)}, {Out(0)});
            }};
  }
  static void Gradient(Backward& g) {
    g.Emit(PReluGradient::kName, {g.Out(0), g.GradOut(0), g.In(0), g.In(1)},
           {g.GradIn(0), g.GradIn(1)});
  }
};

struct AffineChannelGradient : Composed {
  static constexpr std::string_view kName = "AffineChannelGradient";
  static constexpr std::string_view kDoc = "The gradients of AffineChannel.";
  Order order;
  bool is_learnable = false;

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    if (op.given_inputs() != 2)
      op.Input("X", kFloat32, "The forward input. Left out unless is_learnable=1.");
    op.Input("scale", kFloat32, "[C].");
    op.Output("dX", "Shaped like dY.").InPlace({0});
    op.OptionalOutput("dscale", "With is_learnable=1.");
    op.OptionalOutput("dbias", "With is_learnable=1.");
    op.Arg("is_learnable", is_learnable, "As in the forward pass.");
    order.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const int scale = is_learnable ? 2 : 1;
    Require(io.input_count() == scale + 1 && io.output_count() == 2 * scale - 1,
            "with is_learnable={:d} it takes {} inputs and {} outputs", is_learnable, scale + 1,
            2 * scale - 1);
    const InputSpec dy = io.input(0);
    const ChannelView view = order.View(dy);
    RequireSpec(io.input(scale - 1), dy);
    RequireElements(io.input(scale), view.channels, "channels");
    io.SetOutput(0, dy.dtype, dy.shape);
    for (const int i : {1, 2}) io.SetOutput(i, dy.dtype, io.input(scale).shape);
    const auto links = [=, learnable = is_learnable](const Toolkit& tools, Chain& chain) {
      const Shape x = view.shape();
      const Shape channels = view.channel_shape();
      if (learnable) {
        chain.Add(tools.Sum(formula::Product(), {x, channels}), {In(0), In(1)}, {Out(1)});
        chain.Add(tools.Total(x, channels), {In(0)}, {Out(2)});
      }
      chain.Add(tools.Combine(Arithmetic::kMul, {DType::kFloat32, x, channels, x}),
                {In(0), In(scale)}, {Out(0)});
    };
    return ChainRecipe("per-channel", PerElement(is_learnable ? 4 : 1, dy.shape), links);
  }
};

struct AffineChannel : Composed {
  static constexpr std::string_view kName = "AffineChannel";
  static constexpr std::string_view kDoc = "Y = X * scale + bias, per channel.";
  Order order;
  bool is_learnable = false;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Two or more axes.");
    op.Input("scale", kFloat32, "[C].");
    op.Input("bias", kFloat32, "[C].");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("is_learnable", is_learnable, "Whether the scale and the bias get a gradient.");
    order.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const InputSpec x = io.input(0);
    const ChannelView view = order.View(x);
    for (const int i : {1, 2}) RequireElements(io.input(i), view.channels, "channels");
    io.SetOutput(0, x.dtype, x.shape);
    return MapRecipe(2, formula::Affine(), {view.shape(), view.channel_shape()});
  }
  void Gradient(Backward& g) const {
    if (!is_learnable)
      return g.Emit(AffineChannelGradient::kName, {g.GradOut(0), g.In(1)}, {g.GradIn(0)});
    g.Emit(AffineChannelGradient::kName, {g.GradOut(0), g.In(0), g.In(1)},
           {g.GradIn(0), g.GradIn(1), g.GradIn(2)});
  }
};

struct DropoutArgs : Composed {
  bool is_test = false;
  float ratio = 0.5;

  void DescribeArgs(Schema& op) {
    op.Arg("is_test", is_test, "Drops nothing. A Predictor requires this argument.");
    op.Arg("ratio", ratio, "The share that training drops, in [0, 1).");
  }
  void CheckArgs() const {
    Require(ratio >= 0 && ratio < 1, "ratio is {}, but must be in [0, 1)", ratio);
  }
};

struct DropoutGrad : DropoutArgs {
  static constexpr std::string_view kName = "DropoutGrad";
  static constexpr std::string_view kDoc = "The gradient of Dropout.";

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.OptionalInput("mask", kBool, "That of the forward pass. Needed unless is_test=1.");
    op.Output("dX", "Shaped like dY.").InPlace({0});
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    CheckArgs();
    const auto [dy, mask] = io.inputs<2>();
    io.SetOutput(0, dy.dtype, dy.shape);
    if (is_test) return CopyRecipe(dy);
    Require(mask.present, "the input mask is needed unless is_test=1");
    RequireSpec(mask, {DType::kBool, dy.shape});
    return MapRecipe(1, formula::DroppedGradient{.ratio = ratio}, dy.shape);
  }
};

struct Dropout : DropoutArgs {
  static constexpr std::string_view kName = "Dropout";
  static constexpr std::string_view kDoc =
      "Zeroes each element with the chance `ratio`, and scales the others to keep the mean.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.OptionalOutput("mask",
                      "True for the elements that were kept. Training's gradient needs it.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    CheckArgs();
    const TensorSpec x = InferPointwise(io);
    io.SetOutput(1, DType::kBool, x.shape);
    if (!is_test) return MapRecipe(1, formula::Dropped{.ratio = ratio}, x.shape);
    const auto links = [x, masked = io.output_count() == 2](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Copy(x), {In(0)}, {Out(0)});
      if (masked) chain.Add(tools.ForEach(formula::SetFlag(), {x.shape.elements()}), {}, {Out(1)});
    };
    return ChainRecipe("copy", 0, links);
  }
  bool Draws() const { return !is_test; }
  void Gradient(Backward& g) const {
    if (is_test) return g.PassOn(0, 0);
    Require(g.output_count() == 2,
            "the gradient needs the second output, mask; name a blob for it");
    g.Emit(DropoutGrad::kName, {g.GradOut(0), g.Out(1)}, {g.GradIn(0)});
  }
};

}  // namespace doppio::ops
