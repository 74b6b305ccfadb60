// GroupNorm, InstanceNorm and LayerNorm, which normalise each sample by itself.
#pragma once

#include "doppio/operators/norm/normalization.h"
#include "doppio/operators/order.h"

namespace doppio::ops {

// InstanceNorm is this with a group for each channel.
struct GroupArgs : Composed {
  float epsilon = 1e-5F;
  Order order;

  void DescribeArgs(Schema& op) {
    DescribeEpsilon(op, epsilon);
    order.Describe(op);
  }

  Normalization Resolve(const InputSpec& x, const InputSpec& scale, const InputSpec& bias,
                        std::optional<int64_t> group) const {
    const int64_t channels = order.View(x).channels;
    for (const InputSpec* parameter : {&scale, &bias})
      RequireElements(*parameter, channels, "channels");
    Require(channels % group.value_or(1) == 0, "the {} channels of {} do not split into {} groups",
            channels, x, group.value_or(1));
    const int64_t n = x.shape[0];
    const int64_t g = group.value_or(channels);
    const int64_t each = group ? channels / g : 1;
    const bool last = order.channels_last();
    const int64_t area =
        (last ? x.shape.Before(x.shape.rank() - 1).From(1) : x.shape.From(2)).elements();
    if (last) return {{n, area, g, each}, {n, 1, g, 1}, {1, 1, g, each}, CheckedEpsilon(epsilon)};
    return {{n, g, each, area}, {n, g, 1, 1}, {1, g, each, 1}, CheckedEpsilon(epsilon)};
  }

  static void DescribePorts(Schema& op, std::string_view moment) {
    op.Input("X", kFloat32, "Two or more axes.");
    op.Input("scale", kFloat32, "[C].");
    op.Input("bias", kFloat32, "[C].");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.OptionalOutput("mean", moment);
    op.OptionalOutput("inv_std", "1 / sqrt(var + epsilon), likewise.");
  }

  Recipe Forward(Specs& io, std::optional<int64_t> group) const {
    const auto [x, scale, bias] = io.inputs<3>();
    const Normalization norm = Resolve(x, scale, bias, group);
    io.SetOutput(0, x.dtype, x.shape);
    for (const int i : {1, 2})
      io.SetOutput(i, x.dtype, {x.shape[0], group.value_or(scale.shape.elements())});
    return {PerElement(7, norm.x), [norm, outputs = io.output_count()](const Toolkit& tools) {
              Chain chain;
              Normalization::Moments moments = {norm.MomentSlot(chain, 1, outputs),
                                                norm.MomentSlot(chain, 2, outputs)};
              norm.AddMoments(tools, chain, In(0), moments);
              norm.AddForward(tools, chain, moments);
              return chain.Finish("moments");
            }};
  }

  static void EmitGradient(Backward& g, std::string_view type, std::vector<GradientBlob> inputs) {
    RequireOnlyYDifferentiated(g);
    if (g.output_count() == 3) inputs.insert(inputs.end(), {g.Out(1), g.Out(2)});
    g.Emit(type, inputs, {g.GradIn(0), g.GradIn(1), g.GradIn(2)});
  }

  static void DescribeGradientPorts(Schema& op, bool dy_first) {
    const auto dy = [&] { op.Input("dY", kFloat32, "The gradient of the result."); };
    if (dy_first) dy();
    op.Input("X", kFloat32, "The forward input.");
    op.Input("scale", kFloat32, "[C].");
    op.Input("bias", kFloat32, "[C].").ShapeOnly();
    if (!dy_first) dy();
    op.OptionalInput("mean", kFloat32, "That of the forward pass.");
    op.OptionalInput("inv_std", kFloat32, "Likewise. Without both they are computed again.");
    op.Output("dX", "Shaped like X.");
    op.Output("dscale", "[C].");
    op.Output("dbias", "[C].");
  }

  Recipe Gradients(Specs& io, bool dy_first, std::optional<int64_t> group) const {
    const int x = dy_first ? 1 : 0;
    const int dy = dy_first ? 0 : 3;
    const Normalization norm = Resolve(io.input(x), io.input(x + 1), io.input(x + 2), group);
    RequireSpec(io.input(dy), io.input(x));
    for (int i = 4; i < io.input_count(); ++i)
      RequireElements(io.input(i), norm.moments.elements(), "means");
    for (int i = 0; i < 3; ++i) io.SetOutput(i, DType::kFloat32, io.input(x + i).shape);
    const bool given = io.input_count() == 6;
    return {
        PerElement(given ? 11 : 15, norm.x), [=](const Toolkit& tools) {
          Chain chain;
          Normalization::Moments moments = {In(4), In(5)};
          if (!given) {
            moments = {TemporaryFloats(chain, norm.moments), TemporaryFloats(chain, norm.moments)};
            norm.AddMoments(tools, chain, In(x), moments);
          }
          norm.AddGradients(tools, chain, In(dy), In(x), In(x + 1), moments,
                            {Out(0), Out(1), Out(2)});
          return chain.Finish("moments");
        }};
  }
};

struct GroupNorm : GroupArgs {
  static constexpr std::string_view kName = "GroupNorm";
  static constexpr std::string_view kDoc =
      "Normalises each group of channels of each sample, and then scales and shifts each channel.";
  int64_t group = 32;

  void Describe(Schema& op) {
    DescribePorts(op, "[N, group].");
    op.Arg("group", group, "The number of groups.").AtLeast(1);
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const { return Forward(io, group); }
  static void Gradient(Backward& g) {
    EmitGradient(g, "GroupNormGradient", {g.GradOut(0), g.In(0), g.In(1), g.In(2)});
  }
};

struct GroupNormGradient : GroupArgs {
  static constexpr std::string_view kName = "GroupNormGradient";
  static constexpr std::string_view kDoc = "The gradients of GroupNorm.";
  int64_t group = 32;

  void Describe(Schema& op) {
    DescribeGradientPorts(op, /*dy_first=*/true);
    op.Arg("group", group, "The number of groups.").AtLeast(1);
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const { return Gradients(io, /*dy_first=*/true, group); }
};

struct InstanceNorm : GroupArgs {
  static constexpr std::string_view kName = "InstanceNorm";
  static constexpr std::string_view kDoc =
      "Normalises each channel of each sample, and then scales and shifts it.";

  void Describe(Schema& op) {
    DescribePorts(op, "[N, C].");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const { return Forward(io, std::nullopt); }
  static void Gradient(Backward& g) {
    EmitGradient(g, "InstanceNormGradient", {g.In(0), g.In(1), g.In(2), g.GradOut(0)});
  }
};

struct InstanceNormGradient : GroupArgs {
  static constexpr std::string_view kName = "InstanceNormGradient";
  static constexpr std::string_view kDoc = "The gradients of InstanceNorm.";

  void Describe(Schema& op) {
    DescribeGradientPorts(op, /*dy_first=*/false);
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const { return Gradients(io, /*dy_first=*/false, std::nullopt); }
};

struct LayerArgs : Composed {
  int64_t axis = 1;
  float epsilon = 1e-5F;
  bool elementwise_affine = false;

  void DescribeArgs(Schema& op) {
    op.Arg("axis", axis, "The axes from this one on form one row together.");
    op.Arg("elementwise_affine", elementwise_affine, "Whether there are a scale and a bias.");
    DescribeEpsilon(op, epsilon);
  }
  Normalization Resolve(const InputSpec& x) const {
    const auto [rows, columns] = x.AsMatrix(axis);
    return {{rows, columns},
            {rows, 1},
            elementwise_affine ? Shape{1, columns} : Shape{1, 1},
            CheckedEpsilon(epsilon)};
  }
};

struct LayerNorm : LayerArgs {
  static constexpr std::string_view kName = "LayerNorm";
  static constexpr std::string_view kDoc = "Normalises each row.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "One or more axes.");
    op.OptionalInput("scale", kFloat32,
                     "With elementwise_affine=1, one for each element of a row.");
    op.OptionalInput("bias", kFloat32, "Likewise.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.OptionalOutput("mean", "The axes before `axis`, then 1. The gradient needs it.");
    op.OptionalOutput("std", "sqrt(var + epsilon), likewise.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    Require(io.input_count() == (elementwise_affine ? 3 : 1),
            "takes a scale and a bias if elementwise_affine=1, and only then");
    const InputSpec x = io.input(0);
    const Normalization norm = Resolve(x);
    for (int i = 1; i < io.input_count(); ++i) RequireElements(io.input(i), norm.x[1], "columns");
    io.SetOutput(0, x.dtype, x.shape);
    for (const int i : {1, 2}) io.SetOutput(i, x.dtype, x.shape.Before(x.Axis(axis)).Append({1}));
    return {PerElement(7, norm.x),
            [norm, affine = elementwise_affine, outputs = io.output_count()](const Toolkit& tools) {
              Chain chain;
              Normalization::Moments moments = {norm.MomentSlot(chain, 1, outputs),
                                                TemporaryFloats(chain, norm.moments)};
              norm.AddMoments(tools, chain, In(0), moments, Out(2));
              if (affine) {
                norm.AddForward(tools, chain, moments);
              } else {
                chain.Add(tools.Map(formula::Standardized(), {norm.x, norm.moments, norm.x}),
                          {In(0), moments.mean, *moments.residual, moments.inverse}, {Out(0)});
              }
              return chain.Finish("moments");
            }};
  }
  void Gradient(Backward& g) const {
    RequireOnlyYDifferentiated(g);
    Require(g.output_count() == 3,
            "the gradient needs the outputs mean and std; name blobs for them");
    std::vector<GradientBlob> inputs = {g.GradOut(0), g.Out(0), g.Out(1), g.Out(2), g.In(0)};
    if (g.input_count() < 3) return g.Emit("LayerNormGradient", inputs, {g.GradIn(0)});
    inputs.push_back(g.In(1));
    g.Emit("LayerNormGradient", inputs, {g.GradIn(0), g.GradIn(1), g.GradIn(2)});
  }
};

struct LayerNormGradient : LayerArgs {
  static constexpr std::string_view kName = "LayerNormGradient";
  static constexpr std::string_view kDoc = "The gradients of LayerNorm.";

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("Y", kFloat32, "The forward result.").ShapeOnly();
    op.Input("mean", kFloat32, "That of the forward pass.");
    op.Input("std", kFloat32, "Likewise.");
    op.Input("X", kFloat32, "The forward input.");
    op.OptionalInput("scale", kFloat32, "With elementwise_affine=1.");
    op.Output("dX", "Shaped like X.");
    op.OptionalOutput("dscale", "With elementwise_affine=1.");
    op.OptionalOutput("dbias", "Likewise.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [dy, y, mean, deviation, x, scale] = io.inputs<6>();
    Require(scale.present == elementwise_affine && io.output_count() == (scale.present ? 3 : 1),
            "takes a scale and three outputs if elementwise_affine=1, and only then");
    const Normalization norm = Resolve(x);
    RequireSpec(dy, x);
    for (const InputSpec* moment : {&mean, &deviation}) RequireElements(*moment, norm.x[0], "rows");
    if (scale.present) RequireElements(scale, norm.x[1], "columns");
    io.SetOutput(0, x.dtype, x.shape);
    for (const int i : {1, 2}) io.SetOutput(i, x.dtype, scale.shape);
    return {
        PerElement(11, norm.x), [norm, affine = elementwise_affine](const Toolkit& tools) {
          Chain chain;
          const Normalization::Moments moments = {In(2), TemporaryFloats(chain, norm.moments)};
          chain.Add(tools.Map(formula::Inverse(), norm.moments), {In(3)}, {moments.inverse});
          if (affine) {
            norm.AddGradients(tools, chain, In(0), In(4), In(5), moments, {Out(0), Out(1), Out(2)});
          } else {
            const Slot one = TemporaryFloats(chain, {});
            const Slot unused = TemporaryFloats(chain, {});
            chain.Add(tools.ForEach(formula::SetOne(), {1}), {}, {one});
            norm.AddGradients(tools, chain, In(0), In(4), one, moments, {Out(0), unused, unused});
          }
          return chain.Finish("moments");
        }};
  }
};

}  // namespace doppio::ops
