// The gradients of Add, Sub, Mul and Div. Where an operand was broadcast, its gradient is summed.
#pragma once

#include "doppio/operators/elementwise/gradient_paths.h"

namespace doppio::ops {

class BinaryGradient {
 public:
  using Plan = BinaryGradientPlan;

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static double Flops(const Plan& plan);
  static Kernel Compose(const Plan& plan, const auto& device) {
    if (!plan.Fuses()) return GeneralPath(plan, device).Build();
    return Rewired(PrepareFusedGradient(plan, device), plan.Inputs(),
                   {Chain::Out(0), Chain::Out(1)});
  }

 protected:
  explicit BinaryGradient(Arithmetic arithmetic) : arithmetic_(arithmetic) {}

 private:
  Arithmetic arithmetic_;
  BroadcastArgs broadcast_;
  bool allow_fast_path_ = true;
};

struct AddGradient : BinaryGradient {
  static constexpr std::string_view kName = "AddGradient";
  static constexpr std::string_view kDoc = "dA = dC and dB = dC, summed where they were broadcast.";
  AddGradient() : BinaryGradient(Arithmetic::kAdd) {}
};

struct SubGradient : BinaryGradient {
  static constexpr std::string_view kName = "SubGradient";
  static constexpr std::string_view kDoc =
      "dA = dC and dB = -dC, summed where they were broadcast.";
  SubGradient() : BinaryGradient(Arithmetic::kSub) {}
};

struct MulGradient : BinaryGradient {
  static constexpr std::string_view kName = "MulGradient";
  static constexpr std::string_view kDoc =
      "dA = dC * B and dB = dC * A, summed where they were broadcast.";
  MulGradient() : BinaryGradient(Arithmetic::kMul) {}
};

struct DivGradient : BinaryGradient {
  static constexpr std::string_view kName = "DivGradient";
  static constexpr std::string_view kDoc =
      "dA = dC / B and dB = -dC * C / B, summed where they were broadcast. When A has C's shape, "
      "the inputs may also be B, C, dC.";
  DivGradient() : BinaryGradient(Arithmetic::kDiv) {}
};

}  // namespace doppio::ops
