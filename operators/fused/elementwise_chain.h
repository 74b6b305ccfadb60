// Element-wise operators in one pass over memory.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

// An operand whose element for position p of the result is p / repeat % period.
struct Periodic {
  int64_t period;
  int64_t repeat;

  // Nothing, unless `operand` broadcasts to `full` and keeps only one run of its axes.
  static std::optional<Periodic> Of(const Shape& operand, const Shape& full);
};

struct ElementwiseChain {
  static constexpr std::string_view kName = "ElementwiseChain";
  static constexpr std::string_view kDoc =
      "Applies `steps` to X. All but Relu take the next operand.";
  // The last two have the operand on the left.
  enum Action : uint8_t { kRelu, kAdd, kSub, kMul, kDiv, kSubFrom, kDivInto };
  Integers steps;

  struct Step {
    Action action;
    int input;
    Periodic operand;
  };

  struct Plan {
    int64_t elements;
    std::vector<Step> steps;
  };

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static double Flops(const Plan& plan) {
    return static_cast<double>(plan.elements) * static_cast<double>(plan.steps.size());
  }
  static Kernel Cpu(const Plan& plan, const CpuDevice&);
};

}  // namespace doppio::ops
