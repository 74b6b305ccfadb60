#include "doppio/operators/entmax/loss.h"

namespace doppio::ops {

void LossPlan::RequireLabel(int64_t row, int64_t label) const {
  Require(label == ignore_index || (label >= 0 && label < rows.layout.length),
          "the label of row {} is {}, but there are {} classes and ignore_index is {}", row, label,
          rows.layout.length, ignore_index);
}

void LossArgs::DescribeLabels(Schema& op) {
  op.Input("labels", kIndices, "[N], each from 0 to C - 1.");
  op.Arg("ignore_index", ignore_index_, "A row with this label has no loss and no gradient.");
}

LossPlan LossArgs::PlanLoss(const Specs& io, int alpha_index) const {
  const auto [x, labels] = io.inputs<2>();
  Require(x.shape.rank() == 2, "{} must be [N, C]", x);
  RequireSpec(labels, {labels.dtype, {x.shape[0]}});
  return {PlanRows(io, alpha_index), ignore_index_};
}

void LossForward::Describe(Schema& op) {
  op.Input("X", kAnyFloat, "Logits, [N, C].");
  DescribeLabels(op);
  DescribeParameter(op);
  op.Output("loss", "[N].");
  op.Output("P", "The probabilities, [N, C].");
}

LossPlan LossForward::Infer(Specs& io) const {
  LossPlan plan = PlanLoss(io, 2);
  const TensorSpec x = plan.rows.inputs[0];
  SetOutputs(io, {{x.dtype, {x.shape[0]}}, x}, plan.rows);
  return plan;
}

void LossForward::Gradient(Backward& g) const {
  const bool learned = g.input_count() > 2;
  if (g.HasGradOut(0)) {
    std::vector inputs = {g.Out(1), g.In(1), g.GradOut(0)};
    std::vector outputs = {g.GradIn(0)};
    if (learned) {
      inputs.push_back(g.In(2));
      outputs.push_back(g.GradIn(2));
    }
    g.Emit(fmt::format("{}LossGradient", TraitsOf(mapping()).name), inputs, outputs);
  }
  if (g.HasGradOut(1)) {
    EmitGradient(g, mapping(), g.Out(1), g.GradOut(1), learned ? std::optional(2) : std::nullopt,
                 {{"axis", -1}});
  }
}

void LossBackward::Describe(Schema& op) {
  op.Input("P", kAnyFloat, "The forward probabilities.");
  DescribeLabels(op);
  op.Input("dLoss", kAnyFloat, "[N].");
  DescribeParameter(op);
  op.Output("dX", "Shaped like P.").InPlace({0});
  DescribeAlphaGradient(op);
}

LossPlan LossBackward::Infer(Specs& io) const {
  LossPlan plan = PlanLoss(io, 3);
  RequireSpec(io.input(2), {io.input(0).dtype, io.input(1).shape});
  SetGradientOutputs(io, plan.rows);
  return plan;
}

}  // namespace doppio::ops
