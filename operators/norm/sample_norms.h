// GroupNorm, InstanceNorm and LayerNorm, which normalise each sample by itself.
#pragma once

#include "doppio/operators/norm/float64.h"
#include "doppio/operators/norm/normalization.h"
#include "doppio/operators/order.h"

namespace doppio::ops {

// InstanceNorm is GroupNorm with a group for each channel.
struct GroupArgs : NormalizationArgs {
  explicit GroupArgs(bool instance_norm) : instance_norm(instance_norm) {}

  bool instance_norm;
  int64_t group = 32;
  Order order;

  void DescribeArgs(Schema& op) {
    if (!instance_norm) op.Arg("group", group, "The number of groups.").AtLeast(1);
    DescribeEpsilon(op);
    order.Describe(op);
  }

  // The inputs X, scale and bias start at `first`.
  Normalization Resolve(const Specs& io, int first) const {
    const InputSpec x = io.input(first);
    const int64_t channels = order.View(x).channels;
    for (const int i : {1, 2}) RequireElements(io.input(first + i), channels, "channels");
    Require(instance_norm || channels % group == 0,
            "the {} channels of {} do not split into {} groups", channels, x, group);
    const int64_t n = x.shape[0];
    const int64_t g = instance_norm ? channels : group;
    const int64_t each = instance_norm ? 1 : channels / g;
    const bool last = order.channels_last();
    const int64_t area =
        (last ? x.shape.Before(x.shape.rank() - 1).From(1) : x.shape.From(2)).elements();
    if (last) return Over({n, area, g, each}, {n, 1, g, 1}, {1, 1, g, each});
    return Over({n, g, each, area}, {n, g, 1, 1}, {1, g, each, 1});
  }
};

struct GroupForward : GroupArgs {
  using GroupArgs::GroupArgs;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Two or more axes.");
    op.Input("scale", kFloat32, "[C].");
    op.Input("bias", kFloat32, "[C].");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.OptionalOutput("mean", instance_norm ? "[N, C]." : "[N, group].");
    op.OptionalOutput("inv_std", "1 / sqrt(var + epsilon), likewise.");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [x, scale] = io.inputs<2>();
    const Normalization norm = Resolve(io, 0);
    io.SetOutput(0, x.dtype, x.shape);
    for (const int i : {1, 2})
      io.SetOutput(i, x.dtype, {x.shape[0], instance_norm ? scale.shape.elements() : group});
    const auto links = [norm, outputs = io.output_count()](const Toolkit& tools, Chain& chain) {
      Normalization::Moments moments = {norm.MomentSlot(chain, 1, outputs),
                                        norm.MomentSlot(chain, 2, outputs)};
      norm.AddMoments(tools, chain, In(0), moments);
      norm.AddForward(tools, chain, moments);
    };
    return ChainRecipe("moments", PerElement(7, norm.x), links);
  }
  void Gradient(Backward& g) const {
    RequireOnlyYDifferentiated(g);
    std::vector<GradientBlob> inputs = {g.In(0), g.In(1), g.In(2)};
    inputs.insert(instance_norm ? inputs.end() : inputs.begin(), g.GradOut(0));
    if (g.output_count() == 3) inputs.insert(inputs.end(), {g.Out(1), g.Out(2)});
    g.Emit(instance_norm ? "InstanceNormGradient" : "GroupNormGradient", inputs,
           {g.GradIn(0), g.GradIn(1), g.GradIn(2)});
  }
};

// As in Caffe2, dY comes first for GroupNorm, and after the bias for InstanceNorm.
struct GroupBackward : GroupArgs {
  using GroupArgs::GroupArgs;

  void Describe(Schema& op) {
    if (!instance_norm) op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("X", kFloat32, "The forward input.");
    op.Input("scale", kFloat32, "[C].");
    op.Input("bias", kFloat32, "[C].").ShapeOnly();
    if (instance_norm) op.Input("dY", kFloat32, "The gradient of the result.");
    op.OptionalInput("mean", kFloat32, "That of the forward pass.");
    op.OptionalInput("inv_std", kFloat32, "Likewise. Without both they are computed again.");
    op.Output("dX", "Shaped like X.");
    op.Output("dscale", "[C].");
    op.Output("dbias", "[C].");
    DescribeArgs(op);
  }
  Recipe Infer(Specs& io) const {
    const int x = instance_norm ? 0 : 1;
    const int dy = instance_norm ? 3 : 0;
    const Normalization norm = Resolve(io, x);
    RequireSpec(io.input(dy), io.input(x));
    for (int i = 4; i < io.input_count(); ++i)
      RequireElements(io.input(i), norm.moments.elements(), "means");
    for (int i = 0; i < 3; ++i) io.SetOutput(i, DType::kFloat32, io.input(x + i).shape);
    const bool given = io.input_count() == 6;
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      Normalization::Moments moments = {In(4), In(5)};
      if (!given) {
        moments = {TemporaryFloats(chain, norm.moments), TemporaryFloats(chain, norm.moments)};
        norm.AddMoments(tools, chain, In(x), moments);
      }
      norm.AddGradients(tools, chain, In(dy), In(x), In(x + 1), moments, {Out(0), Out(1), Out(2)});
    };
    return ChainRecipe("moments", PerElement(given ? 11 : 15, norm.x), links);
  }
};

using GroupNorm = Named<
    "GroupNorm", With<GroupForward, false>,
    "Normalises each group of channels of each sample, and then scales and shifts each channel.">;
using InstanceNorm =
    Named<"InstanceNorm", With<GroupForward, true>,
          "Normalises each channel of each sample, and then scales and shifts it.">;
using GroupNormGradient =
    Named<"GroupNormGradient", With<GroupBackward, false>, "The gradients of GroupNorm.">;
using InstanceNormGradient =
    Named<"InstanceNormGradient", With<GroupBackward, true>, "The gradients of InstanceNorm.">;

struct LayerArgs : NormalizationArgs {
  int64_t axis = 1;
  bool elementwise_affine = false;

  void DescribeArgs(Schema& op) {
    op.Arg("axis", axis, "The axes from this one on form one row together.");
    op.Arg("elementwise_affine", elementwise_affine, "Whether there are a scale and a bias.");
    DescribeEpsilon(op);
  }
  Normalization Resolve(const InputSpec& x) const {
    const auto [rows, columns] = x.AsMatrix(axis);
    return Over({rows, columns}, {rows, 1}, elementwise_affine ? Shape{1, columns} : Shape{1, 1});
  }
  static formula::Float64Rows InFloat64(const Normalization& norm) {
    return {norm.x[0], norm.x[1], /*centered=*/true, norm.epsilon};
  }
};

struct LayerNorm : LayerArgs {
  static constexpr std::string_view kName = "LayerNorm";
  static constexpr std::string_view kDoc = "Normalises each row.";
  bool keepdims = false;

  void Describe(Schema& op) {
    op.Input("X", kFloats, "One or more axes.");
    op.OptionalInput("scale", kFloats, "With elementwise_affine=1, one for each element of a row.");
    op.OptionalInput("bias", kFloats, "Likewise.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.OptionalOutput("mean", "The axes before `axis`, then 1. The gradient needs it.");
    op.OptionalOutput("std", "sqrt(var + epsilon), likewise.");
    DescribeArgs(op);
    op.Arg("keepdims", keepdims, "Gives the mean and std a 1 for each axis of a row.");
  }
  Recipe Infer(Specs& io) const {
    Require(io.input_count() == (elementwise_affine ? 3 : 1),
            "takes a scale and a bias if elementwise_affine=1, and only then");
    const InputSpec x = io.input(0);
    const Normalization norm = Resolve(x);
    for (int i = 1; i < io.input_count(); ++i) RequireElements(io.input(i), norm.x[1], "columns");
    io.SetOutput(0, x.dtype, x.shape);
    Shape per_row = x.shape.Before(x.Axis(axis)).Append({1});
    while (keepdims && per_row.rank() < x.shape.rank()) per_row = per_row.Append({1});
    for (const int i : {1, 2}) io.SetOutput(i, x.dtype, per_row);
    if (AllAreFloat64(io))
      return Float64NormRecipe(PerElement(7, norm.x), InFloat64(norm), {Out(0), Out(1), Out(2)});
    const auto links = [norm, affine = elementwise_affine, outputs = io.output_count()](
                           const Toolkit& tools, Chain& chain) {
      Normalization::Moments moments = {norm.MomentSlot(chain, 1, outputs),
                                        TemporaryFloats(chain, norm.moments)};
      norm.AddMoments(tools, chain, In(0), moments, Out(2));
      if (affine) {
        norm.AddForward(tools, chain, moments);
      } else {
        chain.Add(tools.Map(formula::Standardized(), {norm.x, norm.moments, norm.x}),
                  {In(0), moments.mean, *moments.residual, moments.inverse}, {Out(0)});
      }
    };
    return ChainRecipe("moments", PerElement(7, norm.x), links);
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
    op.Input("dY", kFloats, "The gradient of the result.");
    op.Input("Y", kFloats, "The forward result.").ShapeOnly();
    op.Input("mean", kFloats, "That of the forward pass.");
    op.Input("std", kFloats, "Likewise.");
    op.Input("X", kFloats, "The forward input.");
    op.OptionalInput("scale", kFloats, "With elementwise_affine=1.");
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
    if (AllAreFloat64(io)) {
      return Float64NormGradientRecipe(PerElement(11, norm.x), InFloat64(norm),
                                       {In(0), In(4), In(5), In(2), In(3)}, elementwise_affine);
    }
    const auto links = [norm, affine = elementwise_affine](const Toolkit& tools, Chain& chain) {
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
    };
    return ChainRecipe("moments", PerElement(11, norm.x), links);
  }
};

}  // namespace doppio::ops
