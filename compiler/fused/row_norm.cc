#include "doppio/compiler/fused/row_norm.h"

#include "doppio/kernels/layout/broadcast.h"
#include "doppio/operators/checks.h"

namespace doppio::ops {

void RowNorm::Describe(Schema& op) {
  op.Input("X", kFloat32, "One or more axes.");
  op.OptionalInput("scale", kFloat32, "One for each element of a row.");
  op.OptionalInput("shift", kFloat32, "The same.");
  op.Output("Y", "The result.").InPlaceIfSameShape({kX});
  op.Arg("axis", axis, "The axes from this one on form one row together.");
  op.Arg("epsilon", epsilon, "Added to the mean square.");
  op.Arg("centered", centered, "Whether the mean is subtracted first.");
  op.Arg("broadcast", broadcast, "Lets the scale and the shift have any shape, as in Mul and Add.");
}

RowNorm::Params RowNorm::Infer(Specs& io) const {
  const InputSpec x = io.input(kX);
  const auto [count, length] = x.AsMatrix(axis);
  const Shape row = x.shape.From(x.Axis(axis));
  ElementwiseChain::Params chain = {kX, x.shape};
  Shape y = x.shape;
  bool along_rows = true;
  for (int i = kScale; i < io.input_count(); ++i) {
    const InputSpec operand = io.input(i);
    if (!broadcast) {
      RequireElements(operand, length, "columns");
      continue;
    }
    const std::optional<Shape> result = BroadcastShape(y, operand.shape);
    Require(result.has_value(), "{} does not broadcast with {}", operand, y);
    y = *result;
    along_rows &= operand.shape.elements() == length &&
                  BroadcastShape(row, operand.shape)->elements() == length;
    chain.links.push_back(
        {i == kScale ? ElementwiseChain::kMul : ElementwiseChain::kAdd, i, operand.shape, y});
  }
  io.SetOutput(0, DType::kFloat32, y);
  return {{count, length, epsilon, centered},
          io.input_count(),
          along_rows ? std::nullopt : std::optional(chain)};
}

double RowNorm::Flops(const Params& params) {
  const Rows& rows = params.rows;
  return static_cast<double>(rows.count * rows.length) * ((rows.centered ? 4 : 2) + params.inputs);
}

Kernel RowNorm::Cpu(const Params& params, const CpuDevice& cpu) {
  Kernel norm = PrepareRowNorm(params.rows);
  if (!params.afterwards) return norm;
  return FollowedBy(norm, ElementwiseChain::Cpu(*params.afterwards, cpu), params);
}

}  // namespace doppio::ops
