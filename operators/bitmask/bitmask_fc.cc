#include "doppio/operators/bitmask/bitmask_fc.h"

namespace doppio::ops {

void BitmaskFCShapes::DescribeWeights(Schema& op) {
  op.Input("values", kWeightTypes, "The weights that are not zero.");
  DescribeBitmaskIndex(op);
  op.Arg("axis", axis_, "The first axis of X that folds into K.");
}

BitmaskFCPlan BitmaskFCShapes::Product(Specs& io) const {
  const InputSpec x = io.input(0);
  const BitmaskLayout w = InferBitmask(io, 1);
  Require(w.shape.rank() == 2, "the weights have the shape {}, but must be [N, K]", w.shape);
  const auto [m, k] = x.AsMatrix(axis_);
  Require(k == w.columns, "X {} has {} features, but the weights of shape {} take {}", x, k,
          w.shape, w.columns);
  return {w, m, false};
}

Shape BitmaskFCShapes::OutputShape(const InputSpec& x, const BitmaskFCPlan& plan) const {
  return x.shape.Before(x.Axis(axis_)).Append({plan.w.rows});
}

void BitmaskFC::Describe(Schema& op) {
  op.Input("X", kFloat32, "Activations.");
  DescribeWeights(op);
  op.OptionalInput("b", kFloat32, "Bias, [N].");
  op.Output("Y", "The axes of X before `axis`, then N.");
}

BitmaskFCPlan BitmaskFC::Infer(Specs& io) const {
  BitmaskFCPlan plan = Product(io);
  const InputSpec b = io.input(5);
  plan.bias = b.present;
  Require(!b.present || b.shape.elements() == plan.w.rows,
          "b is {}, but the weights give {} features", b, plan.w.rows);
  io.SetOutput(0, DType::kFloat32, OutputShape(io.input(0), plan));
  return plan;
}

void BitmaskFC::Gradient(Backward& g) {
  std::vector outputs = {g.GradIn(0)};
  if (g.input_count() > 5) outputs.push_back(g.GradIn(5));
  g.Emit(BitmaskFCGradient::kName, {g.In(0), g.In(1), g.In(2), g.In(3), g.In(4), g.GradOut(0)},
         outputs);
}

void BitmaskFCGradient::Describe(Schema& op) {
  op.Input("X", kFloat32, "The forward activations.").ShapeOnly();
  DescribeWeights(op);
  op.Input("dY", kFloat32, "The gradient of the result.");
  op.Output("dX", "Shaped like X.");
  op.OptionalOutput("db", "[N].");
}

BitmaskFCPlan BitmaskFCGradient::Infer(Specs& io) const {
  BitmaskFCPlan plan = Product(io);
  plan.bias = io.output_count() > 1;
  const InputSpec x = io.input(0);
  RequireSpec(io.input(5), {DType::kFloat32, OutputShape(x, plan)});
  io.SetOutput(0, DType::kFloat32, x.shape);
  io.SetOutput(1, DType::kFloat32, {plan.w.rows});
  return plan;
}

}  // namespace doppio::ops
