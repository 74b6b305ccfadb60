// Caffe2's special cases of broadcasting arithmetic, and Mod.
#pragma once

#include "doppio/operators/elementwise/broadcast_args.h"
#include "doppio/operators/elementwise/formulas.h"
#include "doppio/operators/loop_recipe.h"

namespace doppio::ops {

struct ElementwiseLinearArgs : Composed {
  int64_t axis = 1;

  void DescribeAxis(Schema& op) {
    op.Arg("axis", axis, "The axes from this one on form one row together.");
  }
  OperandShapes Resolve(const InputSpec& x, const InputSpec& w) const {
    const auto [rows, columns] = x.AsMatrix(axis);
    RequireElements(w, columns, "columns");
    return {{rows, columns}, {1, columns}};
  }
};

struct ElementwiseLinear : ElementwiseLinearArgs {
  static constexpr std::string_view kName = "ElementwiseLinear";
  static constexpr std::string_view kDoc = "Y = X * w + b, for each row.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "One or more axes.");
    op.Input("w", kFloat32, "A factor for each element of a row.");
    op.Input("b", kFloat32, "A term for each.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    DescribeAxis(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [x, w, b] = io.inputs<3>();
    const OperandShapes domain = Resolve(x, w);
    RequireSpec(b, w);
    io.SetOutput(0, x.dtype, x.shape);
    return MapRecipe(2, formula::Affine(), domain);
  }
  static void Gradient(Backward& g) {
    g.Emit("ElementwiseLinearGradient", {g.GradOut(0), g.In(0), g.In(1)},
           {g.GradIn(0), g.GradIn(1), g.GradIn(2)});
  }
};

struct ElementwiseLinearGradient : ElementwiseLinearArgs {
  static constexpr std::string_view kName = "ElementwiseLinearGradient";
  static constexpr std::string_view kDoc = "The gradients of ElementwiseLinear.";

  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Input("X", kFloat32, "The forward input.");
    op.Input("w", kFloat32, "The forward factors.");
    op.Output("dX", "Shaped like X.").InPlace({0, 1});
    op.Output("dw", "Shaped like w.");
    op.Output("db", "Likewise.");
    DescribeAxis(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [dy, x, w] = io.inputs<3>();
    const OperandShapes domain = Resolve(x, w);
    RequireSpec(dy, x);
    io.SetOutput(0, x.dtype, x.shape);
    for (const int i : {1, 2}) io.SetOutput(i, x.dtype, w.shape);
    const auto links = [all = domain.full, row = domain.b](const Toolkit& tools, Chain& chain) {
      chain.Add(tools.Sum(formula::Product(), {all, row}), {In(0), In(1)}, {Out(1)});
      chain.Add(tools.Total(all, row), {In(0)}, {Out(2)});
      chain.Add(tools.Combine(Arithmetic::kMul, {DType::kFloat32, all, row, all}), {In(0), In(2)},
                {Out(0)});
    };
    return ChainRecipe("columns", PerElement(4, x.shape), links);
  }
};

struct RowMul : Composed {
  static constexpr std::string_view kName = "RowMul";
  static constexpr std::string_view kDoc = "Multiplies each row of X by a factor of its own.";

  static void Describe(Schema& op) {
    op.Input("X", kFloat32, "[N, ...].");
    op.Input("w", kFloat32, "[N].");
    op.Output("Y", "Shaped like X.").InPlace({0});
  }
  static Recipe Infer(Specs& io) {
    const auto [x, w] = io.inputs<2>();
    const Shape all = {x.shape[x.Axis(0)], x.shape.From(1).elements()};
    RequireElements(w, all[0], "rows");
    io.SetOutput(0, x.dtype, x.shape);
    return {PerElement(1, all), [=](const Toolkit& tools) {
              return tools.Combine(Arithmetic::kMul, {DType::kFloat32, all, all.With(1, 1), all});
            }};
  }
  static void Gradient(Backward& g) {
    g.Emit("MulGradient", {g.GradOut(0), g.In(0), g.In(1)}, {g.GradIn(0), g.GradIn(1)},
           {{"broadcast", 1}, {"axis", 0}});
  }
};

struct SumReduceLike : Composed {
  static constexpr std::string_view kName = "SumReduceLike";
  static constexpr std::string_view kDoc =
      "Sums A over the axes along which `broadcast=1` would repeat B. That rule holds here "
      "whatever "
      "the argument says.";
  BroadcastArgs broadcast;

  void Describe(Schema& op) {
    op.Input("A", kFloats, "Any shape.");
    op.Input("B", kFloats, "It matches a run of A's axes.").ShapeOnly();
    op.Output("C", "Shaped like B.");
    broadcast.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [a, b] = io.inputs<2>();
    const Shape kept = broadcast.LineUp(a, b);
    io.SetOutput(0, a.dtype, b.shape);
    return ReduceRecipe({Reducer::kSum, a.dtype, a.shape, kept});
  }
  static void Gradient(Backward& g) {
    g.Emit("ConstantFill", {g.In(0)}, {g.Temporary(0)}, {{"dtype_from_input", 1}});
    g.Emit("Add", {g.Temporary(0), g.GradOut(0)}, {g.GradIn(0)}, {{"broadcast", 1}});
  }
};

struct Mod : Composed {
  static constexpr std::string_view kName = "Mod";
  static constexpr std::string_view kDoc = "What is left of X / `divisor`.";
  int64_t divisor = 0;
  bool sign_follow_divisor = false;

  void Describe(Schema& op) {
    op.Input("X", kIndices, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("divisor", divisor, "Required, and not 0.");
    op.Arg("sign_follow_divisor", sign_follow_divisor,
           "1: Y has the sign of the divisor, as in Python. 0: that of X, as in C++.");
  }
  Recipe Infer(Specs& io) const {
    Require(divisor != 0, "needs the argument divisor, which must not be 0");
    const TensorSpec x = InferPointwise(io);
    return kIndices.Visit(x.dtype, [&]<class T>(T) {
      return LoopRecipe(1, formula::ModuloConstant<T>{divisor, sign_follow_divisor}, x.shape);
    });
  }
};

}  // namespace doppio::ops
