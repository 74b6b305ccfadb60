// Element-wise operators in one pass over memory.
#pragma once

#include "doppio/kernels/gemm/config.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct ElementwiseChain {
  static constexpr std::string_view kName = "ElementwiseChain";
  static constexpr std::string_view kDoc =
      "Applies `actions` to X in turn. All but Relu take the next operand.";
  // kSubFrom and kDivInto have the operand on the left. kSum is a kAdd that refuses to broadcast.
  enum Action : uint8_t { kClamp, kAdd, kSub, kMul, kDiv, kSubFrom, kDivInto, kSum };
  static constexpr int kMaxActions = 32;
  Integers actions;

  // The action that gives the same result when the two operands trade places.
  static Action Mirrored(Action action);

  struct Link {
    Action action;
    int input;  // The operand's position.
    Shape operand;
    Shape result;
    Clamp clamp;
  };

  struct Params {
    int first_input;
    Shape first_shape;
    std::vector<Link> links;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static double Flops(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);
};

// A link whose operand has the element p / repeat % period for position p of the result.
struct PeriodicLink {
  ElementwiseChain::Action action;
  int input;
  int64_t period;
  int64_t repeat;
  Clamp clamp;
};

// Takes `elements` values at `from` through `links`, and stores them at `to`, which may be `from`.
using ChainFunction = void (*)(std::span<const PeriodicLink> links, int64_t elements,
                               const Buffers& io, const float* from, float* to);
ChainFunction ChooseChainFunction();

}  // namespace doppio::ops
