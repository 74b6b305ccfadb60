// The gradients of Add, Sub, Mul and Div. Where an operand was broadcast, its gradient is summed.
#pragma once

#include "doppio/kernels/compose/toolkit.h"
#include "doppio/operators/elementwise/broadcast_args.h"
#include "doppio/operators/elementwise/gradient_operands.h"
#include "doppio/operators/named.h"

namespace doppio::ops {

struct BinaryGradientParams : Broadcast {
  Arithmetic arithmetic;
  bool allow_fast_path;
  // The inputs are (B, C, dC), not (dC, A, B, C).
  bool short_form;

  bool IsFull(const Shape& operand) const { return operand.elements() == c.elements(); }
  bool DividesIntegers() const {
    return arithmetic == Arithmetic::kDiv && (dtype == DType::kInt32 || dtype == DType::kInt64);
  }
  // Whether one pass over memory computes both gradients: (dC, A, B, C) -> (dA, dB).
  bool Fuses() const;

  // Where dC, A, B and C are.
  std::vector<Slot> Inputs() const {
    return short_form ? std::vector{In(2), In(1), In(0), In(1)}
                      : std::vector{In(0), In(1), In(2), In(3)};
  }
  Reduction SumTo(const Shape& operand, Reducer reducer = Reducer::kSum) const {
    return {reducer, dtype, c, operand};
  }
};

// Where they do not fuse, the gradients are products of whole tensors and then sums.
Kernel PrepareGeneralGradient(const BinaryGradientParams& params, const Toolkit& tools);

class BinaryGradient {
 public:
  using Params = BinaryGradientParams;

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static std::optional<Kernel> Cuda(const Params& params, const CudaDevice& gpu);

 protected:
  explicit BinaryGradient(Arithmetic arithmetic) : arithmetic_(arithmetic) {}

 private:
  Arithmetic arithmetic_;
  BroadcastArgs broadcast_;
  bool allow_fast_path_ = true;
};

using AddGradient = Named<"AddGradient", With<BinaryGradient, Arithmetic::kAdd>,
                          "dA = dC and dB = dC, summed where they were broadcast.">;
using SubGradient = Named<"SubGradient", With<BinaryGradient, Arithmetic::kSub>,
                          "dA = dC and dB = -dC, summed where they were broadcast.">;
using MulGradient = Named<"MulGradient", With<BinaryGradient, Arithmetic::kMul>,
                          "dA = dC * B and dB = dC * A, summed where they were broadcast.">;
using DivGradient = Named<
    "DivGradient", With<BinaryGradient, Arithmetic::kDiv>,
    "dA = dC / B and dB = -dC * C / B, summed where they were broadcast. When A has C's shape, "
    "the inputs may also be B, C, dC.">;

}  // namespace doppio::ops
