// The gradients of Add, Sub, Mul and Div. Where an operand was broadcast, its gradient is summed.
#pragma once

#include "doppio/operators/elementwise/binary.h"

namespace doppio::ops {

class BinaryGradient {
 public:
  struct Plan : Broadcast {
    Arithmetic arithmetic;
    bool allow_fast_path;
    // The inputs are (B, C, dC), not (dC, A, B, C).
    bool short_form;

    bool IsFull(const Shape& operand) const { return operand.elements() == c.elements(); }
  };

  void Describe(Schema& op);
  Plan Infer(Specs& io) const;
  static double Flops(const Plan& plan);
  static Kernel Cpu(const Plan& plan, const CpuDevice&);

 protected:
  explicit BinaryGradient(Arithmetic arithmetic) : arithmetic_(arithmetic) {}

 private:
  Arithmetic arithmetic_;
  BroadcastArgs broadcast_;
  bool allow_fast_path_ = true;
};

// Both gradients of Mul or Div in one pass over memory: (dC, A, B, C) -> (dA, dB). At least one
// operand must be full, and only floats may be broadcast.
Kernel PrepareFusedGradient(const BinaryGradient::Plan& plan);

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
