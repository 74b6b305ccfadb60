#include "doppio/operators/elementwise/binary_gradient.h"

namespace doppio::ops {
namespace {

using Plan = BinaryGradientPlan;

bool IsLinear(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kAdd || arithmetic == Arithmetic::kSub;
}

}  // namespace

void BinaryGradient::Describe(Schema& op) {
  int dc = 0;
  if (arithmetic_ != Arithmetic::kDiv) {
    op.Input("dC", kNumbers, "The gradient of the result.");
    op.Input("A", kNumbers, "The left operand.").ShapeOnly(IsLinear(arithmetic_));
    op.Input("B", kNumbers, "The right operand.").ShapeOnly(IsLinear(arithmetic_));
  } else if (op.given_inputs() == 3) {
    op.Input("B", kFloats, "");
    op.Input("C", kFloats, "");
    op.Input("dC", kFloats, "");
    dc = 2;
  } else {
    op.Input("dC", kFloats, "The gradient of the result.");
    op.Input("A", kFloats, "The dividend.").ShapeOnly();
    op.Input("B", kFloats, "The divisor.");
    op.Input("C", kFloats, "The result.");
  }
  op.Output("dA", "Shaped like A.").InPlaceIfSameShape({dc});
  op.Output("dB", "Shaped like B.").InPlaceIfSameShape({dc});
  broadcast_.Describe(op);
  if (IsLinear(arithmetic_)) return;
  op.Arg("allow_broadcast_fastpath", allow_fast_path_,
         "When just one float operand is broadcast, 1 computes both gradients in one pass (kernel "
         "`fused`) and 0 in several (`general`).");
}

Plan BinaryGradient::Infer(Specs& io) const {
  const bool short_form = arithmetic_ == Arithmetic::kDiv && io.input_count() == 3;
  const InputSpec dc = io.input(short_form ? 2 : 0);
  const InputSpec a = io.input(1);  // In the short form, C stands in for it.
  const InputSpec b = io.input(short_form ? 0 : 2);
  const Broadcast shapes = broadcast_.Resolve(a, b);
  RequireSpec(dc, {shapes.dtype, shapes.c});
  if (arithmetic_ == Arithmetic::kDiv) RequireSpec(io.input(short_form ? 1 : 3), dc);
  io.SetOutput(0, a.dtype, a.shape);
  io.SetOutput(1, b.dtype, b.shape);
  return {shapes, arithmetic_, allow_fast_path_, short_form};
}

double BinaryGradient::Flops(const Plan& plan) {
  const bool negates = plan.arithmetic == Arithmetic::kSub || plan.arithmetic == Arithmetic::kDiv;
  const double products =
      IsLinear(plan.arithmetic) ? 0 : 2 * static_cast<double>(plan.c.elements());
  return products + plan.SumTo(plan.a).Flops() +
         plan.SumTo(plan.b, negates ? Reducer::kNegatedSum : Reducer::kSum).Flops();
}

bool Plan::Fuses() const {
  if (IsLinear(arithmetic) || c.elements() == 0) return false;
  if (IsFull(a) && IsFull(b)) return true;
  const bool floats = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  return allow_fast_path && floats && (IsFull(a) || IsFull(b));
}

}  // namespace doppio::ops
