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

struct MomentumSGD : Composed {
  static constexpr std::string_view kName = "MomentumSGD";
  static constexpr std::string_view kDoc = "MomentumSGDUpdate, but the step is left to the net.";
  formula::Momentum update;

  void Describe(Schema& op) {
    op.Input("grad", kFloat32, "The gradient.");
    op.Input("moment", kFloat32, "Shaped like it.");
    DescribeRate(op);
    op.Output("step", "What to subtract.").InPlace({0});
    op.Output("new_moment", "The moment.").InPlace({1});
    update.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const Shape shape = InferUpdate(io, {2});
    // The gradient stands in for the parameter, whose result is dropped.
    return {PerElement(update.nesterov ? 5 : 3, shape), [=, f = update](const Toolkit& tools) {
              return Rewired(tools.Map(f, shape), {In(0), In(1), In(2), In(0)}, {Out(0), Out(1)});
            }};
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

struct Adadelta : Composed {
  static constexpr std::string_view kName = "Adadelta";
  static constexpr std::string_view kDoc =
      "Adds lr * gradient * sqrt(the running mean of the steps' squares over that of the "
      "gradient's), so lr is negative to descend.";
  formula::Adadelta update;

  void Describe(Schema& op) {
    DescribeAdadeltaState(op);
    op.Input("grad", kFloat32, "The gradient.");
    DescribeRate(op);
    update.Describe(op);
  }
  Recipe Infer(Specs& io) const { return MapRecipe(15, update, InferUpdate(io, {4})); }
};

struct Wngrad : Composed {
  static constexpr std::string_view kName = "Wngrad";
  static constexpr std::string_view kDoc =
      "Adds lr * gradient / (b + epsilon), so lr is negative to descend. Then the gradient's sum "
      "of squares, over the same, is added to b.";
  float epsilon = 1e-5F;

  void Describe(Schema& op) {
    DescribeWngradState(op, epsilon);
    op.Input("grad", kFloat32, "The gradient.");
    DescribeRate(op);
    op.OptionalOutput("effective_lr", "The factor of the gradient, shaped like b.");
    op.OptionalOutput("update", "What was added.");
  }
  Recipe Infer(Specs& io) const {
    const Shape shape = InferUpdate(io, {1, 3});
    for (const int i : {1, 2}) io.SetOutput(i, DType::kFloat32, io.input(1).shape);
    const auto links = [shape, epsilon = epsilon](const Toolkit& tools, Chain& chain) {
      const Slot squares = AddProductSum(tools, chain, shape, In(2), In(2));
      const Slot rate = TemporaryFloats(chain, {});
      chain.Add(tools.ForEach(formula::WngradRate{epsilon, epsilon}, {1}), {In(1), squares, In(3)},
                {Out(1), rate, Out(2)});
      chain.Add(tools.Map(formula::PlainStep(), shape), {In(0), In(2), rate}, {Out(0), Out(3)});
    };
    return ChainRecipe("elementwise", PerElement(4, shape), links);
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

}  // namespace doppio::ops
