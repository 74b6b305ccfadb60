#include "doppio/operators/elementwise/binary_gradient.h"

namespace doppio::ops {
namespace {

using Params = BinaryGradientParams;

bool IsLinear(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kAdd || arithmetic == Arithmetic::kSub;
}

}  // namespace

// Either gradient may overwrite dC, so the links are ordered such that dC is not read after that.
Kernel PrepareGeneralGradient(const Params& params, const Toolkit& tools) {
  const std::vector<Slot> inputs = params.Inputs();
  const Slot dc = inputs[0];
  const std::array shapes = {params.a, params.b};
  const std::array full = {params.IsFull(params.a), params.IsFull(params.b)};
  Chain chain;
  // `side` is 0 for A and 1 for B.
  const auto sum = [&](Slot terms, int side, Reducer reducer = Reducer::kSum) {
    chain.Add(tools.Reduce(params.SumTo(shapes[side], reducer)), {terms}, {Out(side)});
  };
  if (IsLinear(params.arithmetic)) {
    sum(dc, 0);
    sum(dc, 1, params.arithmetic == Arithmetic::kSub ? Reducer::kNegatedSum : Reducer::kSum);
    return chain.Finish(full[0] && full[1] ? "copy" : "sum");
  }

  const auto combine = [&](Arithmetic arithmetic, const Shape& right) {
    return tools.Combine(arithmetic, {params.dtype, params.c, right, params.c});
  };
  const Slot temporary = chain.Temporary(TensorSpec(params.dtype, params.c).bytes());
  if (params.arithmetic == Arithmetic::kMul) {
    const int first = full[0] ? 1 : 0;
    for (const int side : {first, 1 - first}) {
      const Slot product = full[side] ? Out(side) : temporary;
      chain.Add(combine(Arithmetic::kMul, shapes[1 - side]), {dc, inputs[2 - side]}, {product});
      if (!full[side]) sum(product, side);
    }
  } else if (params.DividesIntegers()) {
    // Each division rounds, so the product must come before it.
    const Kernel divide = combine(Arithmetic::kDiv, params.b);
    const Slot quotient = chain.Temporary(TensorSpec(params.dtype, params.c).bytes());
    chain.Add(combine(Arithmetic::kMul, params.c), {dc, inputs[3]}, {temporary});
    chain.Add(divide, {temporary, inputs[2]}, {temporary});
    chain.Add(divide, {dc, inputs[2]}, {quotient});
    sum(quotient, 0);
    sum(temporary, 1, Reducer::kNegatedSum);
  } else {
    const Slot quotient = full[0] ? Out(0) : temporary;
    chain.Add(combine(Arithmetic::kDiv, params.b), {dc, inputs[2]}, {quotient});
    if (!full[0]) sum(quotient, 0);
    chain.Add(combine(Arithmetic::kMul, params.c), {quotient, inputs[3]}, {temporary});
    sum(temporary, 1, Reducer::kNegatedSum);
  }
  return chain.Finish("general");
}

void BinaryGradient::Describe(Schema& op) {
  int dc = 0;
  if (arithmetic_ != Arithmetic::kDiv) {
    op.Input("dC", kNumbers, "The gradient of the result.");
    op.Input("A", kNumbers, "The left operand.").ShapeOnly(IsLinear(arithmetic_));
    op.Input("B", kNumbers, "The right operand.").ShapeOnly(IsLinear(arithmetic_));
  } else if (op.given_inputs() == 3) {
    op.Input("B", kNumbers, "");
    op.Input("C", kNumbers, "");
    op.Input("dC", kNumbers, "");
    dc = 2;
  } else {
    op.Input("dC", kNumbers, "The gradient of the result.");
    op.Input("A", kNumbers, "The dividend.").ShapeOnly();
    op.Input("B", kNumbers, "The divisor.");
    op.Input("C", kNumbers, "The result.");
  }
  op.Output("dA", "Shaped like A.").InPlaceIfSameShape({dc});
  op.Output("dB", "Shaped like B.").InPlaceIfSameShape({dc});
  broadcast_.Describe(op);
  if (IsLinear(arithmetic_)) return;
  op.Arg("allow_broadcast_fastpath", allow_fast_path_,
         "When just one float operand is broadcast, 1 computes both gradients in one pass (kernel "
         "`fused`) and 0 in several (`general`).");
}

Params BinaryGradient::Infer(Specs& io) const {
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

double BinaryGradient::Flops(const Params& params) {
  const bool negates =
      params.arithmetic == Arithmetic::kSub || params.arithmetic == Arithmetic::kDiv;
  const double products =
      IsLinear(params.arithmetic) ? 0 : 2 * static_cast<double>(params.c.elements());
  return products + params.SumTo(params.a).Flops() +
         params.SumTo(params.b, negates ? Reducer::kNegatedSum : Reducer::kSum).Flops();
}

bool Params::Fuses() const {
  if (IsLinear(arithmetic) || DividesIntegers() || c.elements() == 0) return false;
  if (IsFull(a) && IsFull(b)) return true;
  const bool floats = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  return allow_fast_path && floats && (IsFull(a) || IsFull(b));
}

}  // namespace doppio::ops
