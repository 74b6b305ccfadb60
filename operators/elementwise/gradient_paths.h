// The two ways to compute the gradients of Add, Sub, Mul and Div.
#pragma once

#include "doppio/operators/common/chain.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/reduce/reduction.h"

namespace doppio::ops {

struct BinaryGradientPlan : Broadcast {
  Arithmetic arithmetic;
  bool allow_fast_path;
  // The inputs are (B, C, dC), not (dC, A, B, C).
  bool short_form;

  bool IsFull(const Shape& operand) const { return operand.elements() == c.elements(); }
  bool Fuses() const;

  // Where dC, A, B and C are.
  std::vector<Slot> Inputs() const {
    return short_form ? std::vector{Chain::In(2), Chain::In(1), Chain::In(0), Chain::In(1)}
                      : std::vector{Chain::In(0), Chain::In(1), Chain::In(2), Chain::In(3)};
  }
  Reduction SumTo(const Shape& operand, Reducer reducer = Reducer::kSum) const {
    return {reducer, dtype, c, operand};
  }
};

// Both gradients of Mul or Div in one pass over memory: (dC, A, B, C) -> (dA, dB). At least one
// operand must be full, and only floats may be broadcast.
Kernel PrepareFusedGradient(const BinaryGradientPlan& plan, const CpuDevice& cpu);
Kernel PrepareFusedGradient(const BinaryGradientPlan& plan, const CudaDevice& gpu);

// The general path: whole-tensor products, then sums. Either gradient may be written over dC, so
// each builder orders its links such that dC is not read after that.
template <class Device>
class GeneralPath {
 public:
  GeneralPath(const BinaryGradientPlan& plan, const Device& device)
      : plan_(plan), device_(device), inputs_(plan.Inputs()) {}

  Kernel Build() {
    if (plan_.arithmetic == Arithmetic::kMul) {
      BuildMul();
    } else if (plan_.arithmetic == Arithmetic::kDiv) {
      BuildDiv();
    } else {
      const bool negate = plan_.arithmetic == Arithmetic::kSub;
      Sum(dc(), plan_.SumTo(plan_.a), 0);
      Sum(dc(), plan_.SumTo(plan_.b, negate ? Reducer::kNegatedSum : Reducer::kSum), 1);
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
      if (!plan_.IsFull(own)) Sum(product, plan_.SumTo(own), side);
    };
    const int first = plan_.IsFull(plan_.a) ? 1 : 0;
    gradient(first);
    gradient(1 - first);
  }

  void BuildDiv() {
    const Slot temporary = Temporary();
    const Slot quotient = plan_.IsFull(plan_.a) ? Chain::Out(0) : temporary;
    Combine(Arithmetic::kDiv, dc(), inputs_[2], plan_.b, quotient);
    if (!plan_.IsFull(plan_.a)) Sum(quotient, plan_.SumTo(plan_.a), 0);
    Combine(Arithmetic::kMul, quotient, inputs_[3], plan_.c, temporary);
    Sum(temporary, plan_.SumTo(plan_.b, Reducer::kNegatedSum), 1);
  }

  Slot Temporary() { return chain_.Temporary(TensorSpec(plan_.dtype, plan_.c).bytes()); }

  void Combine(Arithmetic arithmetic, Slot full, Slot operand, const Shape& shape, Slot result) {
    chain_.Add(PrepareBinary(arithmetic, {plan_.dtype, plan_.c, shape, plan_.c}, device_),
               {full, operand}, {result});
  }

  void Sum(Slot terms, const Reduction& reduction, int output) {
    chain_.Add(PrepareReduction(reduction, device_), {terms}, {Chain::Out(output)});
  }

  const BinaryGradientPlan& plan_;
  const Device& device_;
  std::vector<Slot> inputs_;
  Chain chain_;
};

}  // namespace doppio::ops
