#include "doppio/operators/fused/elementwise_chain.h"

namespace doppio::ops {

std::optional<Periodic> Periodic::Of(const Shape& operand, const Shape& full) {
  if (operand.rank() > full.rank()) return std::nullopt;
  if (operand.elements() == 1) return Periodic{1, full.elements()};
  int begin = 0;
  int end = operand.rank();
  while (operand[begin] == 1) ++begin;
  while (operand[end - 1] == 1) --end;
  const int lead = full.rank() - operand.rank();
  if (operand.Before(end).From(begin) != full.Before(lead + end).From(lead + begin))
    return std::nullopt;
  return Periodic{operand.elements(), full.From(lead + end).elements()};
}

void ElementwiseChain::Describe(Schema& op) {
  op.Inputs("X", kFloat32, "Any shape, and then the operands, which broadcast to it.");
  op.Output("Y", "Shaped like X.").InPlace({0});
  op.Arg("steps", steps, "0 Relu, 1 +, 2 -, 3 *, 4 /; and with the operand first, 5 - and 6 /.")
      .Between(kRelu, kDivInto);
}

ElementwiseChain::Plan ElementwiseChain::Infer(Specs& io) const {
  const Shape shape = io.input(0).shape;
  Plan plan = {shape.elements()};
  int input = 0;
  for (const int64_t action : steps) {
    const int operand = action == kRelu ? 0 : ++input;
    const std::optional<Periodic> periodic = Periodic::Of(io.input(operand).shape, shape);
    Require(periodic.has_value(), "{} does not suit the chain", io.input(operand));
    plan.steps.push_back({static_cast<Action>(action), operand, *periodic});
  }
  io.SetOutput(0, DType::kFloat32, shape);
  return plan;
}

}  // namespace doppio::ops
