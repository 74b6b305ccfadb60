#include "doppio/operators/elementwise/binary_gradient.h"

namespace doppio::ops {
namespace {

using Params = BinaryGradientParams;

bool IsLinear(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kAdd || arithmetic == Arithmetic::kSub;
}

// Either gradient may overwrite dC, so the links are ordered such that dC is not read after that.
class GeneralPath {
 public:
  GeneralPath(const BinaryGradientParams& params, const Toolkit& tools)
      : params_(params), tools_(tools), inputs_(params.Inputs()) {}

  Kernel Build() {
    if (params_.arithmetic == Arithmetic::kMul) {
      BuildMul();
    } else if (params_.arithmetic == Arithmetic::kDiv) {
      BuildDiv();
    } else {
      const bool negate = params_.arithmetic == Arithmetic::kSub;
      Sum(dc(), params_.SumTo(params_.a), 0);
      Sum(dc(), params_.SumTo(params_.b, negate ? Reducer::kNegatedSum : Reducer::kSum), 1);
      return chain_.Finish(params_.IsFull(params_.a) && params_.IsFull(params_.b) ? "copy" : "sum");
    }
    return chain_.Finish("general");
  }

 private:
  Slot dc() const { return inputs_[0]; }

  void BuildMul() {
    const Slot product = Temporary();
    const auto gradient = [&](int side) {
      const Shape& own = side == 0 ? params_.a : params_.b;
      const Shape& other = side == 0 ? params_.b : params_.a;
      const Slot target = params_.IsFull(own) ? Out(side) : product;
      Combine(Arithmetic::kMul, dc(), inputs_[2 - side], other, target);
      if (!params_.IsFull(own)) Sum(product, params_.SumTo(own), side);
    };
    const int first = params_.IsFull(params_.a) ? 1 : 0;
    gradient(first);
    gradient(1 - first);
  }

  void BuildDiv() {
    const Slot temporary = Temporary();
    const Slot quotient = params_.IsFull(params_.a) ? Out(0) : temporary;
    Combine(Arithmetic::kDiv, dc(), inputs_[2], params_.b, quotient);
    if (!params_.IsFull(params_.a)) Sum(quotient, params_.SumTo(params_.a), 0);
    Combine(Arithmetic::kMul, quotient, inputs_[3], params_.c, temporary);
    Sum(temporary, params_.SumTo(params_.b, Reducer::kNegatedSum), 1);
  }

  Slot Temporary() { return chain_.Temporary(TensorSpec(params_.dtype, params_.c).bytes()); }

  void Combine(Arithmetic arithmetic, Slot full, Slot operand, const Shape& shape, Slot result) {
    chain_.Add(tools_.Combine(arithmetic, {params_.dtype, params_.c, shape, params_.c}),
               {full, operand}, {result});
  }

  void Sum(Slot terms, const Reduction& reduction, int output) {
    chain_.Add(tools_.Reduce(reduction), {terms}, {Out(output)});
  }

  const BinaryGradientParams& params_;
  const Toolkit& tools_;
  std::vector<Slot> inputs_;
  Chain chain_;
};

}  // namespace

Kernel PrepareGeneralGradient(const Params& params, const Toolkit& tools) {
  return GeneralPath(params, tools).Build();
}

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
  if (IsLinear(arithmetic) || c.elements() == 0) return false;
  if (IsFull(a) && IsFull(b)) return true;
  const bool floats = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  return allow_fast_path && floats && (IsFull(a) || IsFull(b));
}

}  // namespace doppio::ops
