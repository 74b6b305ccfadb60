#include "doppio/operators/elementwise/binary_gradient.h"

#include "doppio/operators/common/chain.h"
#include "doppio/operators/reduce/reduction.h"

namespace doppio::ops {
namespace {

using Plan = BinaryGradient::Plan;

bool IsLinear(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kAdd || arithmetic == Arithmetic::kSub;
}

Reduction SumTo(const Plan& plan, const Shape& operand, Reducer reducer = Reducer::kSum) {
  return {reducer, plan.dtype, plan.c, operand};
}

// The general path: whole-tensor products, then sums. Either gradient may be written over dC, so
// each builder orders its links such that dC is not read after that.
class GeneralPath {
 public:
  GeneralPath(const Plan& plan, const std::vector<Slot>& inputs) : plan_(plan), inputs_(inputs) {}

  Kernel Build() {
    if (plan_.arithmetic == Arithmetic::kMul) {
      BuildMul();
    } else if (plan_.arithmetic == Arithmetic::kDiv) {
      BuildDiv();
    } else {
      const bool negate = plan_.arithmetic == Arithmetic::kSub;
      Sum(dc(), SumTo(plan_, plan_.a), 0);
      Sum(dc(), SumTo(plan_, plan_.b, negate ? Reducer::kNegatedSum : Reducer::kSum), 1);
      return chain_.Finish(plan_.IsFull(plan_.a) && plan_.IsFull(plan_.b) ? "copy" : "sum");
    }
    return chain_.Finish("general");
  }

 private:
  Slot dc() const { return inputs_[0]; }

  void BuildMul() {
    const Slot product = Temporary();
    const auto gradient = [&](int side) {
      const Shape& own = side == 0 ? plan_.a : plan_.b;
      const Shape& other = side == 0 ? plan_.b : plan_.a;
      const Slot target = plan_.IsFull(own) ? Chain::Out(side) : product;
      Combine(Arithmetic::kMul, dc(), inputs_[2 - side], other, target);
      if (!plan_.IsFull(own)) Sum(product, SumTo(plan_, own), side);
    };
    const int first = plan_.IsFull(plan_.a) ? 1 : 0;
    gradient(first);
    gradient(1 - first);
  }

  void BuildDiv() {
    const Slot temporary = Temporary();
    const Slot quotient = plan_.IsFull(plan_.a) ? Chain::Out(0) : temporary;
    Combine(Arithmetic::kDiv, dc(), inputs_[2], plan_.b, quotient);
    if (!plan_.IsFull(plan_.a)) Sum(quotient, SumTo(plan_, plan_.a), 0);
    Combine(Arithmetic::kMul, quotient, inputs_[3], plan_.c, temporary);
    Sum(temporary, SumTo(plan_, plan_.b, Reducer::kNegatedSum), 1);
  }

  Slot Temporary() { return chain_.Temporary(TensorSpec(plan_.dtype, plan_.c).bytes()); }

  void Combine(Arithmetic arithmetic, Slot full, Slot operand, const Shape& shape, Slot result) {
    chain_.Add(PrepareBinary(arithmetic, {plan_.dtype, plan_.c, shape, plan_.c}), {full, operand},
               {result});
  }

  void Sum(Slot terms, const Reduction& reduction, int output) {
    chain_.Add(PrepareReduction(reduction), {terms}, {Chain::Out(output)});
  }

  const Plan& plan_;
  const std::vector<Slot>& inputs_;
  Chain chain_;
};

bool Fuses(const Plan& plan) {
  if (IsLinear(plan.arithmetic) || plan.c.elements() == 0) return false;
  if (plan.IsFull(plan.a) && plan.IsFull(plan.b)) return true;
  const bool floats = plan.dtype == DType::kFloat32 || plan.dtype == DType::kFloat64;
  return plan.allow_fast_path && floats && (plan.IsFull(plan.a) || plan.IsFull(plan.b));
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
  return products + SumTo(plan, plan.a).Flops() +
         SumTo(plan, plan.b, negates ? Reducer::kNegatedSum : Reducer::kSum).Flops();
}

Kernel BinaryGradient::Cpu(const Plan& plan, const CpuDevice&) {
  const std::vector<Slot> inputs =
      plan.short_form ? std::vector{Chain::In(2), Chain::In(1), Chain::In(0), Chain::In(1)}
                      : std::vector{Chain::In(0), Chain::In(1), Chain::In(2), Chain::In(3)};
  if (!Fuses(plan)) return GeneralPath(plan, inputs).Build();
  return Rewired(PrepareFusedGradient(plan), inputs, {Chain::Out(0), Chain::Out(1)});
}

}  // namespace doppio::ops
