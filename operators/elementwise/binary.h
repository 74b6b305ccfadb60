// Add, Sub, Mul and Div.
#pragma once

#include "doppio/operators/elementwise/arithmetic.h"
#include "doppio/operators/elementwise/broadcast.h"

namespace doppio::ops {

// (A, B) -> (C). C may be an operand that has all its elements.
Kernel PrepareBinary(Arithmetic arithmetic, const Broadcast& shapes, const CpuDevice& cpu);
Kernel PrepareBinary(Arithmetic arithmetic, const Broadcast& shapes, const CudaDevice& gpu);

[[noreturn]] inline void FailDivisionByZero() { Fail("integer division by zero"); }

template <Arithmetic kArithmetic>
struct Binary {
  BroadcastArgs broadcast;

  void Describe(Schema& op) {
    op.Input("A", kNumbers, "The left operand.");
    op.Input("B", kNumbers, "The right operand, of the same type.");
    op.Output("C", "Of the broadcast shape.").InPlace({0, 1});
    broadcast.Describe(op);
  }

  Broadcast Infer(Specs& io) const {
    const Broadcast shapes = broadcast.Resolve(io.input(0), io.input(1));
    io.SetOutput(0, shapes.dtype, shapes.c);
    return shapes;
  }

  static double Flops(const Broadcast& plan) { return static_cast<double>(plan.c.elements()); }
  static Kernel Compose(const Broadcast& plan, const auto& device) {
    return PrepareBinary(kArithmetic, plan, device);
  }
};

struct Add : Binary<Arithmetic::kAdd> {
  static constexpr std::string_view kName = "Add";
  static constexpr std::string_view kDoc = "C = A + B, with broadcasting.";
  static void Gradient(Backward& g) {
    g.Emit("AddGradient", {g.GradOut(0), g.In(0), g.In(1)}, {g.GradIn(0), g.GradIn(1)});
  }
};

struct Sub : Binary<Arithmetic::kSub> {
  static constexpr std::string_view kName = "Sub";
  static constexpr std::string_view kDoc = "C = A - B, with broadcasting.";
  static void Gradient(Backward& g) {
    g.Emit("SubGradient", {g.GradOut(0), g.In(0), g.In(1)}, {g.GradIn(0), g.GradIn(1)});
  }
};

struct Mul : Binary<Arithmetic::kMul> {
  static constexpr std::string_view kName = "Mul";
  static constexpr std::string_view kDoc = "C = A * B, with broadcasting.";
  static void Gradient(Backward& g) {
    g.Emit("MulGradient", {g.GradOut(0), g.In(0), g.In(1)}, {g.GradIn(0), g.GradIn(1)});
  }
};

struct Div : Binary<Arithmetic::kDiv> {
  static constexpr std::string_view kName = "Div";
  static constexpr std::string_view kDoc =
      "C = A / B, with broadcasting. Integers round toward zero, and a zero among them is an "
      "error.";
  static void Gradient(Backward& g) {
    g.Emit("DivGradient", {g.GradOut(0), g.In(0), g.In(1), g.Out(0)}, {g.GradIn(0), g.GradIn(1)});
  }
};

}  // namespace doppio::ops
