// Max, Min, Mean and WeightedSum of any number of tensors, and Pow, Negative and Sign.
#pragma once

#include "doppio/operators/elementwise/broadcast_args.h"
#include "doppio/operators/elementwise/formulas.h"
#include "doppio/operators/elementwise/pairs.h"
#include "doppio/operators/loop_recipe.h"

namespace doppio::ops {

inline std::vector<GradientBlob> InputGradients(const Backward& g) {
  std::vector<GradientBlob> blobs(g.input_count());
  for (int i = 0; i < g.input_count(); ++i) blobs[i] = g.GradIn(i);
  return blobs;
}

inline std::vector<GradientBlob> FollowedByInputs(std::vector<GradientBlob> first,
                                                  const Backward& g) {
  for (int i = 0; i < g.input_count(); ++i) first.push_back(g.In(i));
  return first;
}

// The base of the operators that combine their inputs from left to right.
struct InputFold : Composed {
  static void Describe(Schema& op) { DescribeWith(op, kFloat32); }
  static void DescribeWith(Schema& op, auto types) {
    op.Input("X", types, "Any shape.");
    op.AnyInputs("others", types, "Of the same type and shape.");
    op.Output("Y", "Of that shape.").InPlace({0});
  }
  // `combine(i)` is the formula that takes in input i.
  static Recipe Folded(Specs& io, const std::function<AnyFormula(int)>& combine) {
    const TensorSpec y = InferPointwise(io);
    const int count = io.input_count();
    if (count == 1) return CopyRecipe(y);
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      for (int i = 1; i < count; ++i)
        chain.Add(tools.Map(combine(i), y.shape), {i == 1 ? In(0) : Out(0), In(i)}, {Out(0)});
    };
    return ChainRecipe("elementwise", PerElement(count - 1, y.shape), links);
  }
};

template <bool kMax>
struct ExtremeGradient : Composed {
  static constexpr std::string_view kName = kMax ? "MaxGradient" : "MinGradient";
  static constexpr std::string_view kDoc = "Gives all of dY to every input that equals Y.";

  static void Describe(Schema& op) {
    op.Input("Y", kFloat32, "The forward result.");
    op.Input("dY", kFloat32, "Its gradient.");
    op.Inputs("X", kFloat32, "The forward inputs.");
    op.Outputs("dX", "One for each.");
  }
  static Recipe Infer(Specs& io) {
    const Shape shape = InferPointwise(io).shape;
    const int count = io.input_count() - 2;
    Require(io.output_count() == count, "takes {} outputs, but has {}", count, io.output_count());
    for (int i = 0; i < count; ++i) io.SetOutput(i, DType::kFloat32, shape);
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      for (int i = 0; i < count; ++i)
        chain.Add(tools.Map(formula::WhereEqual(), shape), {In(0), In(2 + i), In(1)}, {Out(i)});
    };
    return ChainRecipe("elementwise", PerElement(count, shape), links);
  }
};

template <bool kMax>
struct Extreme : InputFold {
  static constexpr std::string_view kName = kMax ? "Max" : "Min";
  static constexpr std::string_view kDoc =
      kMax ? "The greatest of its inputs at each position; NaN if any is."
           : "The least of its inputs at each position; NaN if any is.";

  static Recipe Infer(Specs& io) {
    return Folded(io, [](int) { return formula::Extreme{.max = kMax}; });
  }
  static void Gradient(Backward& g) {
    g.Emit(ExtremeGradient<kMax>::kName, FollowedByInputs({g.Out(0), g.GradOut(0)}, g),
           InputGradients(g));
  }
};

struct Mean : Named<"Mean", InputFold, "The mean of its inputs at each position."> {
  static void Describe(Schema& op) { DescribeWith(op, kFloats); }
  static Recipe OfFloat64(const Shape& shape, int count) {
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      const Kernel add = tools.Combine(Arithmetic::kAdd, {DType::kFloat64, shape, shape, shape});
      for (int i = 1; i < count; ++i) chain.Add(add, {i == 1 ? In(0) : Out(0), In(i)}, {Out(0)});
      chain.Add(tools.ForEach(formula::DividedBy{static_cast<double>(count)}, {shape.elements()}),
                {Out(0)}, {Out(0)});
    };
    return ChainRecipe("elementwise", PerElement(count, shape), links);
  }
  static Recipe Infer(Specs& io) {
    if (io.input(0).dtype == DType::kFloat64 && io.input_count() > 1)
      return OfFloat64(InferPointwise(io).shape, io.input_count());
    Recipe recipe = Folded(io, [count = io.input_count()](int i) {
      return formula::ScaledSum{.scale = i + 1 == count ? 1 / static_cast<float>(count) : 1};
    });
    if (io.input_count() > 1) recipe.flops += PerElement(1, io.input(0).shape);
    return recipe;
  }
  static void Gradient(Backward& g) { g.Emit("MeanGradient", {g.GradOut(0)}, InputGradients(g)); }
};

struct MeanGradient : Composed {
  static constexpr std::string_view kName = "MeanGradient";
  static constexpr std::string_view kDoc = "Shares dY evenly among the outputs.";

  static void Describe(Schema& op) {
    op.Input("dY", kFloats, "The gradient of the result.");
    op.Outputs("dX", "One for each forward input.");
  }
  static Recipe Infer(Specs& io) {
    const Shape shape = io.input(0).shape;
    const DType dtype = io.input(0).dtype;
    const int count = io.output_count();
    for (int i = 0; i < count; ++i) io.SetOutput(i, dtype, shape);
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      const Kernel share =
          dtype == DType::kFloat32
              ? tools.Map(formula::Scale{.scale = 1 / static_cast<float>(count)}, shape)
              : tools.ForEach(formula::DividedBy{static_cast<double>(count)}, {shape.elements()});
      for (int i = 0; i < count; ++i) chain.Add(share, {In(0)}, {Out(i)});
    };
    return ChainRecipe("elementwise", PerElement(count, shape), links);
  }
};

// From `first` on, the inputs are pairs of a tensor like input 0 and its weight. Returns how many.
inline int WeightedPairs(const Specs& io, int first) {
  Require((io.input_count() - first) % 2 == 0, "each tensor must be followed by its weight");
  for (int i = first; i < io.input_count(); i += 2) {
    RequireSpec(io.input(i), io.input(0));
    RequireScalar(io.input(i + 1));
  }
  return (io.input_count() - first) / 2;
}

struct WeightedSum : Composed {
  static constexpr std::string_view kName = "WeightedSum";
  static constexpr std::string_view kDoc = "Y = X0 * w0 + X1 * w1 + ...";
  bool grad_on_w = false;

  void Describe(Schema& op) {
    op.Input("X0", kFloat32, "Any shape.");
    op.Inputs("rest", kFloat32,
              "Its weight, of one element; then more tensors like it, each with its weight.");
    op.Output("Y", "Of that shape.").InPlace({0});
    op.Arg("grad_on_w", grad_on_w, "Whether the weights get a gradient.");
  }
  static Recipe Infer(Specs& io) {
    const int pairs = WeightedPairs(io, 0);
    const Shape shape = io.input(0).shape;
    io.SetOutput(0, DType::kFloat32, shape);
    if (pairs == 1) return MapRecipe(1, formula::Weighted(), shape);
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Map(formula::WeightedPair(), shape), {In(0), In(1), In(2), In(3)}, {Out(0)});
      for (int i = 4; i < 2 * pairs; i += 2)
        chain.Add(tools.Map(formula::AddWeighted(), shape), {Out(0), In(i), In(i + 1)}, {Out(0)});
    };
    return ChainRecipe("elementwise", PerElement(2 * pairs - 1, shape), links);
  }
  void Gradient(Backward& g) const {
    std::vector<GradientBlob> gradients;
    for (int first = 0; first < (grad_on_w ? 2 : 1); ++first) {
      for (int i = first; i < g.input_count(); i += 2) gradients.push_back(g.GradIn(i));
    }
    std::vector<GradientBlob> inputs = FollowedByInputs({g.GradOut(0)}, g);
    // Only the weights' gradients need X0's values. Otherwise dY stands in, so Y may overwrite X0.
    if (!grad_on_w) inputs[1] = inputs[0];
    g.Emit("WeightedSumGradient", inputs, gradients);
  }
};

struct WeightedSumGradient : Composed {
  static constexpr std::string_view kName = "WeightedSumGradient";
  static constexpr std::string_view kDoc = "The gradients of WeightedSum.";
  bool grad_on_w = false;

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Inputs("X", kFloat32, "The forward inputs.");
    op.Outputs("dX", "One for each tensor, and then with grad_on_w one for each weight.");
    op.Arg("grad_on_w", grad_on_w, "As in the forward pass.");
  }
  Recipe Infer(Specs& io) const {
    const int pairs = WeightedPairs(io, 1);
    const int each = grad_on_w ? 2 : 1;
    Require(io.output_count() == each * pairs, "takes {} outputs, but has {}", each * pairs,
            io.output_count());
    for (int i = 0; i < io.output_count(); ++i)
      io.SetOutput(i, DType::kFloat32, io.input(1 + i % pairs * 2 + i / pairs).shape);
    const Shape shape = io.input(0).shape;
    const auto links = [=](const Toolkit& tools, Chain& chain) {
      for (int i = 0; i < pairs; ++i) {
        chain.Add(tools.Map(formula::Weighted(), shape), {In(0), In(2 * i + 2)}, {Out(i)});
        if (each == 1) continue;
        chain.Add(tools.Sum(formula::Product(), {shape, {}}), {In(0), In(2 * i + 1)},
                  {Out(pairs + i)});
      }
    };
    return ChainRecipe("elementwise", PerElement(pairs * (2 * each - 1), shape), links);
  }
};

struct PowArgs : Composed {
  std::optional<float> exponent;
  BroadcastArgs broadcast;

  void DescribeOperands(Schema& op, auto types) {
    op.Input("A", types, "The base.");
    op.OptionalInput("B", types, "The exponent, of the same type.");
    op.Arg("exponent", exponent, "In place of B, for float32.");
    broadcast.Describe(op);
  }
  Broadcast Resolve(const InputSpec& a, const InputSpec& b) const {
    Require(b.present != exponent.has_value(),
            "takes the exponent either as an input or as an argument");
    Require(b.present || a.dtype == DType::kFloat32,
            "with the argument exponent, {} must be float32", a);
    return b.present ? broadcast.Resolve(a, b) : Broadcast{a.dtype, a.shape, {}, a.shape};
  }
};

struct Pow : PowArgs {
  static constexpr std::string_view kName = "Pow";
  static constexpr std::string_view kDoc =
      "C = A to the power of B, with broadcasting. Integers round toward zero.";

  void Describe(Schema& op) {
    DescribeOperands(op, kNumbers);
    op.Output("C", "Of the broadcast shape.").InPlace({0, 1});
  }
  Recipe Infer(Specs& io) const {
    const Broadcast shapes = Resolve(io.input(0), io.input(1));
    io.SetOutput(0, shapes.dtype, shapes.c);
    if (exponent) return MapRecipe(1, formula::RaisedTo{.exponent = *exponent}, shapes.c);
    return PairRecipe(PairFunction::kPower, shapes);
  }
  static void Gradient(Backward& g) {
    g.Emit("PowGradient", FollowedByInputs({g.GradOut(0)}, g), InputGradients(g));
  }
};

struct PowGradient : PowArgs {
  static constexpr std::string_view kName = "PowGradient";
  static constexpr std::string_view kDoc = "The gradients of Pow.";

  void Describe(Schema& op) {
    op.Input("dC", kFloat32, "The gradient of the result.");
    DescribeOperands(op, kFloat32);
    op.Output("dA", "Shaped like A.");
    op.OptionalOutput("dB", "Shaped like B, and given if B is.");
  }
  Recipe Infer(Specs& io) const {
    const Broadcast shapes = Resolve(io.input(1), io.input(2));
    RequireSpec(io.input(0), {shapes.dtype, shapes.c});
    Require(io.output_count() + 1 == io.input_count(), "takes an output for each operand");
    for (const int i : {0, 1}) io.SetOutput(i, shapes.dtype, io.input(i + 1).shape);
    const double flops = PerElement(3 * io.output_count(), shapes.c);
    if (exponent) {
      const formula::RaisedToGradient gradient = {.exponent = *exponent};
      return {flops, [=](const Toolkit& tools) {
                return Rewired(tools.Map(gradient, shapes.c), {In(1), In(0)}, {Out(0)});
              }};
    }
    return ChainRecipe("broadcast", flops, [=](const Toolkit& tools, Chain& chain) {
      const int64_t elements = shapes.c.elements();
      const Slot da = shapes.a.elements() == elements ? Out(0) : TemporaryFloats(chain, shapes.c);
      const Slot db = shapes.b.elements() == elements ? Out(1) : TemporaryFloats(chain, shapes.c);
      chain.Add(tools.Map(formula::RaisedGradients(), {shapes.c, shapes.a, shapes.b}),
                {In(1), In(2), In(0)}, {da, db});
      chain.Add(tools.Total(shapes.c, shapes.a), {da}, {Out(0)});
      chain.Add(tools.Total(shapes.c, shapes.b), {db}, {Out(1)});
    });
  }
};

struct NumericUnary : Composed {
  static void Describe(Schema& op) {
    op.Input("X", kNumbers, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
  }
};

struct Negative : Named<"Negative", NumericUnary, "Y = -X."> {
  static Recipe Infer(Specs& io) {
    const TensorSpec x = InferPointwise(io);
    return {PerElement(1, x.shape), [=](const Toolkit& tools) {
              return tools.Reduce({Reducer::kNegatedSum, x.dtype, x.shape, x.shape});
            }};
  }
  static void Gradient(Backward& g) { g.Emit(kName, {g.GradOut(0)}, {g.GradIn(0)}); }
};

struct Sign : Named<"Sign", NumericUnary, "-1, 0 or 1. That of a NaN is 0."> {
  static Recipe Infer(Specs& io) {
    const TensorSpec x = InferPointwise(io);
    if (x.dtype == DType::kFloat32) return MapRecipe(1, formula::Signum(), x.shape);
    const LoopBody sign = TypeList<double, int32_t, int64_t>::Visit(
        x.dtype, []<class T>(T) -> LoopBody { return formula::SignOf<T>(); });
    return LoopRecipe(1, sign, x.shape);
  }
};

}  // namespace doppio::ops
