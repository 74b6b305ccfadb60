// Glu and ReplaceNaN.
#pragma once

#include "doppio/operators/loop_recipe.h"
#include "doppio/operators/math/formulas.h"

namespace doppio::ops {

struct GluArgs : Composed {
  int64_t dim = -1;

  struct Halves {
    Shape shape;
    // They copy the values, and the gates, out of X.
    std::array<Rearrangement, 2> copies;

    std::vector<Slot> AddTo(Chain& chain, const Toolkit& tools) const {
      const std::vector slots = {TemporaryFloats(chain, shape), TemporaryFloats(chain, shape)};
      for (const int i : {0, 1}) chain.Add(tools.Rearrange(copies[i]), {In(0)}, {slots[i]});
      return slots;
    }
  };

  void DescribeDim(Schema& op) { op.Arg("dim", dim, "The axis to halve."); }
  Halves Resolve(const InputSpec& x) const {
    const int axis = x.Axis(dim);
    Require(x.shape[axis] % 2 == 0, "axis {} of {} must have an even size", axis, x);
    const Shape half = x.shape.With(axis, x.shape[axis] / 2);
    const Rearrangement values = Rearrangement::Slicing(x.dtype, x.shape, half);
    Rearrangement gates = values;
    gates.from = half.From(axis).elements();
    return {half, {values, gates}};
  }
};

struct Glu : GluArgs {
  static constexpr std::string_view kName = "Glu";
  static constexpr std::string_view kDoc =
      "The gated linear unit: X's first half along an axis, times the sigmoid of its second.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Of an even size along the axis.");
    op.Output("Y", "Half as long along it.");
    DescribeDim(op);
  }
  Recipe Infer(Specs& io) const {
    const Halves halves = Resolve(io.input(0));
    io.SetOutput(0, DType::kFloat32, halves.shape);
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Map(formula::SigmoidGated(), halves.shape), halves.AddTo(chain, tools),
                {Out(0)});
    };
    return ChainRecipe("halves", PerElement(2, halves.shape), links);
  }
  static void Gradient(Backward& g) {
    g.Emit("GluGradient", {g.In(0), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct GluGradient : GluArgs {
  static constexpr std::string_view kName = "GluGradient";
  static constexpr std::string_view kDoc = "The gradient of Glu.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "The forward input.");
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Output("dX", "Shaped like X.").InPlace({0});
    DescribeDim(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [x, dy] = io.inputs<2>();
    const Halves halves = Resolve(x);
    RequireSpec(dy, {x.dtype, halves.shape});
    io.SetOutput(0, x.dtype, x.shape);
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      const std::vector<Slot> slots = halves.AddTo(chain, tools);
      chain.Add(tools.Map(formula::SigmoidGatedGradients(), halves.shape),
                {slots[0], slots[1], In(1)}, slots);
      for (const int i : {0, 1})
        chain.Add(tools.Rearrange(halves.copies[i].Reversed()), {slots[i]}, {Out(0)});
    };
    return ChainRecipe("halves", PerElement(5, halves.shape), links);
  }
};

struct ReplaceNaN : Composed {
  static constexpr std::string_view kName = "ReplaceNaN";
  static constexpr std::string_view kDoc = "X, with `value` in place of each NaN.";
  float value = 0;

  void Describe(Schema& op) {
    op.Input("X", kFloats, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("value", value, "The replacement.");
  }
  Recipe Infer(Specs& io) const {
    const TensorSpec x = InferPointwise(io);
    return kFloats.Visit(
        x.dtype, [&]<class T>(T) { return LoopRecipe(1, formula::WithoutNaN<T>{value}, x.shape); });
  }
};

}  // namespace doppio::ops
