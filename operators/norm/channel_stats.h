// The sums with which several devices share one batch normalisation. Each device sums its own
// batch, the sums are added up, and SpatialBN or its gradient takes the totals with `num_batches`.
#pragma once

#include "doppio/operators/norm/formulas.h"
#include "doppio/operators/order.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct ChannelStats : Composed {
  static constexpr std::string_view kName = "ChannelStats";
  static constexpr std::string_view kDoc = "Sums each channel, for SpatialBN with num_batches.";
  Order order;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Two or more axes.");
    op.Output("sum", "[C].");
    op.Output("sumsq", "[C]: the sums of the squares.");
    order.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const ChannelView view = order.View(io.input(0));
    for (const int i : {0, 1}) io.SetOutput(i, DType::kFloat32, {view.channels});
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Total(view.shape(), view.channel_shape()), {In(0)}, {Out(0)});
      chain.Add(tools.Sum(formula::Square(), {view.shape(), view.channel_shape()}), {In(0)},
                {Out(1)});
    };
    return ChainRecipe("per-channel", PerElement(3, view.shape()), links);
  }
};

struct ChannelBackpropStats : Composed {
  static constexpr std::string_view kName = "ChannelBackpropStats";
  static constexpr std::string_view kDoc =
      "One batch's gradients of SpatialBN's scale and bias, for SpatialBNGradient with "
      "num_batches.";
  Order order;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "SpatialBN's input.");
    op.Input("mean", kFloat32, "Its saved_mean.");
    op.Input("inv_std", kFloat32, "Its saved_inv_std.");
    op.Input("dY", kFloat32, "The gradient of its result.");
    op.Output("dscale", "[C].");
    op.Output("dbias", "[C].");
    order.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const ChannelView view = order.View(io.input(0));
    for (const int i : {1, 2}) RequireElements(io.input(i), view.channels, "channels");
    RequireSpec(io.input(3), io.input(0));
    for (const int i : {0, 1}) io.SetOutput(i, DType::kFloat32, {view.channels});
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      const Shape each = view.channel_shape();
      chain.Add(tools.Sum(formula::CenteredProduct(), {view.shape(), each}), {In(3), In(0), In(1)},
                {Out(0)});
      chain.Add(tools.Combine(Arithmetic::kMul, {DType::kFloat32, each, each, each}),
                {Out(0), In(2)}, {Out(0)});
      chain.Add(tools.Total(view.shape(), each), {In(3)}, {Out(1)});
    };
    return ChainRecipe("per-channel", PerElement(4, view.shape()), links);
  }
};

}  // namespace doppio::ops
