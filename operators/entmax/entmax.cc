#include "doppio/operators/entmax/entmax.h"

namespace doppio::ops {

void MappingForward::Describe(Schema& op) {
  op.Input("X", kAnyFloat, "Logits. Those of -infinity get 0.");
  op.Output("Y", "Shaped like X.").InPlace({0});
  DescribeAxis(op);
  DescribeParameter(op);
}

MappingPlan MappingForward::Infer(Specs& io) const {
  MappingPlan plan = PlanRows(io, 1);
  SetOutputs(io, {plan.inputs[0]}, plan);
  return plan;
}

void MappingForward::Gradient(Backward& g) const {
  EmitGradient(g, mapping(), g.Out(0), g.GradOut(0),
               g.input_count() > 1 ? std::optional(1) : std::nullopt);
}

void MappingBackward::Describe(Schema& op) {
  op.Input("Y", kAnyFloat, "The forward result.");
  op.Input("dY", kAnyFloat, "Its gradient.");
  op.Output("dX", "Shaped like Y.").InPlace({0, 1});
  DescribeAlphaGradient(op);
  DescribeAxis(op);
  DescribeParameter(op, /*as_input=*/mapping() != Mapping::kBudget);
}

MappingPlan MappingBackward::Infer(Specs& io) const {
  RequireSpec(io.input(1), io.input(0));
  MappingPlan plan = PlanRows(io, 2);
  SetGradientOutputs(io, plan);
  return plan;
}

}  // namespace doppio::ops
