// The optimisers for dense gradients.
#pragma once

#include "doppio/operators/optimizer/updates.h"

namespace doppio::ops {

// All inputs but those at `scalars` are like the first, and so are the outputs.
inline Shape InferUpdate(Specs& io, std::initializer_list<int> scalars) {
  const InputSpec first = io.input(0);
  for (int i = 1; i < io.input_count(); ++i) {
    const bool scalar = std::ranges::count(scalars, i) > 0;
    scalar ? RequireScalar(io.input(i)) : RequireSpec(io.input(i), first);
  }
  for (int i = 0; i < io.output_count(); ++i) io.SetOutput(i, first.dtype, first.shape);
  return first.shape;
}

struct MomentumSGDUpdate : Composed {
  static constexpr std::string_view kName = "MomentumSGDUpdate";
  static constexpr std::string_view kDoc =
      "moment = momentum * moment + lr * gradient, which is then subtracted from the parameter.";
  formula::Momentum update;

  void Describe(Schema& op) {
    op.Input("grad", kFloat32, "The gradient.");
    op.Input("moment", kFloat32, "Shaped like it.");
    DescribeRate(op);
    op.Input("param", kFloat32, "Shaped like the gradient.");
    op.Output("step", "What was subtracted.").InPlace({0});
    op.Output("new_moment", "The moment.").InPlace({1});
    op.Output("new_param", "The parameter.").InPlace({3});
    update.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    return MapRecipe(update.nesterov ? 6 : 4, update, InferUpdate(io, {2}));
  }
};

struct Adagrad : Composed {
  static constexpr std::string_view kName = "Adagrad";
  static constexpr std::string_view kDoc =
      "Adds lr * gradient / (sqrt(the sum of its squares so far) + epsilon), so lr is negative to "
      "descend.";
  formula::Adagrad update;

  void Describe(Schema& op) {
    op.Input("param", kFloat32, "Any shape.");
    op.Input("moment", kFloat32, "The sum of squares, shaped like it.");
    op.Input("grad", kFloat32, "The gradient.");
    DescribeRate(op);
    op.Output("new_param", "The parameter.").InPlace({0});
    op.Output("new_moment", "The sum of squares.").InPlace({1});
    op.OptionalOutput("effective_lr", "Each element's factor of the gradient.");
    op.OptionalOutput("update", "What was added.");
    update.Describe(op);
  }
  Recipe Infer(Specs& io) const { return MapRecipe(8, update, InferUpdate(io, {3})); }
};

struct Adam : Composed {
  static constexpr std::string_view kName = "Adam";
  static constexpr std::string_view kDoc =
      "Adds lr times the running mean of the gradient over the root of that of its square, so lr "
      "is negative to descend.";
  formula::Adam update;

  void Describe(Schema& op) {
    op.Input("param", kFloat32, "Any shape.");
    op.Input("moment_1", kFloat32, "The running mean, shaped like it.");
    op.Input("moment_2", kFloat32, "That of the square.");
    op.Input("grad", kFloat32, "The gradient.");
    DescribeRate(op);
    DescribeIteration(op);
    op.Output("new_param", "The parameter.").InPlace({0});
    op.Output("new_moment_1", "The running mean.").InPlace({1});
    op.Output("new_moment_2", "That of the square.").InPlace({2});
    op.OptionalOutput("direction", "What lr was multiplied by.").InPlace({3});
    update.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const Shape shape = InferUpdate(io, {4, 5});
    const auto links = [shape, adam = update](const Toolkit& tools, Chain& chain) {
      const Slot correction = AddAdamCorrection(tools, chain, adam, In(5));
      chain.Add(tools.Map(adam, shape), {In(0), In(1), In(2), In(3), In(4), correction},
                {Out(0), Out(1), Out(2), Out(3)});
    };
    return ChainRecipe("elementwise", PerElement(13, shape), links);
  }
};

struct RmsProp : Composed {
  static constexpr std::string_view kName = "RmsProp";
  static constexpr std::string_view kDoc =
      "moment = momentum * moment + lr * gradient / sqrt(the running mean of its square + "
      "epsilon). Applying that is left to the net.";
  formula::RmsProp update;

  void Describe(Schema& op) {
    op.Input("grad", kFloat32, "The gradient.");
    op.Input("mean_squares", kFloat32, "Shaped like it.");
    op.Input("moment", kFloat32, "Likewise.");
    DescribeRate(op);
    op.Output("step", "Equal to the new moment.").InPlace({0});
    op.Output("new_mean_squares", "The running mean.").InPlace({1});
    op.Output("new_moment", "The moment.").InPlace({2});
    update.Describe(op);
  }
  Recipe Infer(Specs& io) const { return MapRecipe(10, update, InferUpdate(io, {3})); }
};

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
      const std::array squares = {TemporaryFloats(chain, {}), TemporaryFloats(chain, {})};
      for (const int i : {0, 1})
        chain.Add(tools.Sum(formula::Product(), {all, {}}), {In(i), In(i)}, {squares[i]});
      chain.Add(tools.ForEach(factor, {1}), {squares[0], squares[1], In(2), In(3), In(4)},
                {Out(0)});
    };
    return ChainRecipe("norms", PerElement(4, all), links);
  }
};

}  // namespace doppio::ops
