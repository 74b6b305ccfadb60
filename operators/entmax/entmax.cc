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

Kernel MappingForward::Cpu(const MappingPlan& plan, const CpuDevice& cpu) {
  MappingChain chain(plan, cpu);
  chain.AddForward(Chain::In(0), Chain::Out(0));
  return chain.Finish();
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

Kernel MappingBackward::Cpu(const MappingPlan& plan, const CpuDevice& cpu) {
  MappingChain chain(plan, cpu);
  const auto add = [&](RowFunction function, Slot per_row) {
    chain.AddPass(function, Chain::In(0), Chain::In(1), Chain::None(), Chain::Out(0), per_row);
  };
  if (plan.outputs.size() == 1) {
    add(TraitsOf(plan.mapping).backward, Chain::None());
  } else {
    const Slot per_row = chain.Temporary(plan.row_bytes());
    add(RowFunction::kEntmaxAndAlphaGradient, per_row);
    chain.AddAlphaSum(per_row);
  }
  return chain.Finish();
}

}  // namespace doppio::ops
