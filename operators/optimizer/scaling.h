// Operators that scale a learning rate or a gradient by norms.
#pragma once

#include "doppio/operators/optimizer/updates.h"

namespace doppio::ops {

struct Lars : Composed {
  static constexpr std::string_view kName = "Lars";
  static constexpr std::string_view kDoc =
      "A layer's factor for the learning rate: trust / (|grad| / |param| + weight_decay + offset), "
      "or 1 if the parameter is all zeros; then held between lr_min and lr_max.";

  float offset = 0.5;
  float lr_min = 0.02F;

  void Describe(Schema& op) {
    op.Input("param", kFloat32, "Any shape.");
    op.Input("grad", kFloat32, "The gradient, with as many elements.");
    op.Input("weight_decay", kFloat32, "One element.");
    op.Input("trust", kFloat32, "Likewise.");
    op.Input("lr_max", kFloat32, "Likewise.");
    op.Output("factor", "[1].");
    op.Arg("offset", offset, "Keeps the divisor away from 0. Not negative.");
    op.Arg("lr_min", lr_min, "The least factor. Not negative.");
  }

  Recipe Infer(Specs& io) const {
    Require(offset >= 0 && lr_min >= 0,
            "offset is {} and lr_min is {}, but neither may be negative", offset, lr_min);
    const Shape all = {io.input(0).shape.elements()};
    RequireElements(io.input(1), all[0], "parameters");
    for (const int i : {2, 3, 4}) RequireScalar(io.input(i));
    io.SetOutput(0, DType::kFloat32, {1});
    const auto links = [all, factor = formula::LarsFactor{offset, lr_min}](const Toolkit& tools,
                                                                           Chain& chain) {
      const std::array squares = {AddProductSum(tools, chain, all, In(0), In(0)),
                                  AddProductSum(tools, chain, all, In(1), In(1))};
      chain.Add(tools.ForEach(factor, {1}), {squares[0], squares[1], In(2), In(3), In(4)},
                {Out(0)});
    };
    return ChainRecipe("norms", PerElement(4, all), links);
  }
};

struct LearningRateAdaption : Composed {
  static constexpr std::string_view kName = "LearningRateAdaption";
  static constexpr std::string_view kDoc =
      "lr * (1 - lr_alpha * the cosine between the gradient and the direction of the update).";
  float lr_alpha = 0.01F;
  bool normalized = true;

  void Describe(Schema& op) {
    DescribeRate(op);
    op.Input("grad", kFloat32, "The gradient.");
    op.Input("direction", kFloat32, "With as many elements, such as Adam's last output.");
    op.Output("new_lr", "Shaped like lr.").InPlace({0});
    op.Arg("lr_alpha", lr_alpha, "The rate of the rate.");
    op.Arg("normalized_lr_adaption", normalized, "If 0, it is lr - lr_alpha * their dot product.");
  }
  Recipe Infer(Specs& io) const {
    const Shape shape = io.input(1).shape;
    RequireScalar(io.input(0));
    RequireElements(io.input(2), shape.elements(), "gradients");
    io.SetOutput(0, DType::kFloat32, io.input(0).shape);
    const formula::AdaptedRate adapt = {lr_alpha, normalized};
    return ChainRecipe(
        "norms", PerElement(normalized ? 6 : 2, shape), [=](const Toolkit& tools, Chain& chain) {
          std::vector inputs = {In(0), AddProductSum(tools, chain, shape, In(1), In(2))};
          for (int i = 1; adapt.normalized && i <= 2; ++i)
            inputs.push_back(AddProductSum(tools, chain, shape, In(i), In(i)));
          chain.Add(tools.ForEach(adapt, {1}), inputs, {Out(0)});
        });
  }
};

struct ClipTensorByScaling : Composed {
  static constexpr std::string_view kName = "ClipTensorByScaling";
  static constexpr std::string_view kDoc =
      "X * threshold / norm if the norm is above the threshold, and otherwise X.";
  float threshold = 0;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Input("norm", kFloat32, "One element.");
    op.OptionalInput("factor", kFloat32, "One element, which multiplies the threshold.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("threshold", threshold, "Required. Positive.");
  }
  Recipe Infer(Specs& io) const {
    Require(threshold > 0, "threshold is {}, but must be positive", threshold);
    const Shape shape = io.input(0).shape;
    for (int i = 1; i < io.input_count(); ++i) RequireScalar(io.input(i));
    io.SetOutput(0, DType::kFloat32, shape);
    const formula::ClipFactor clip = {threshold};
    return ChainRecipe(
        "elementwise", PerElement(1, shape), [=](const Toolkit& tools, Chain& chain) {
          const Slot factor = TemporaryFloats(chain, {});
          chain.Add(tools.ForEach(clip, {1}), {In(1), In(2)}, {factor});
          chain.Add(tools.Map(formula::TimesFactor(), shape), {In(0), factor}, {Out(0)});
        });
  }
};

}  // namespace doppio::ops
