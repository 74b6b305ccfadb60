#include "doppio/operators/recurrent/gates.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/recurrent/gates_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/recurrent/gates-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE V EvaluateRareGate(const GateFunction& f, V x) {
  const V alpha = F32(f.alpha);
  const V beta = F32(f.beta);
  switch (f.kind) {
    case GateFunction::kAffine:
      return MulAdd(alpha, x, beta);
    case GateFunction::kLeakyRelu:
      return IfThenElse(x < F32(0), alpha * x, x);
    case GateFunction::kThresholdedRelu:
      return IfThenZeroElse(x <= alpha, x);
    case GateFunction::kScaledTanh:
      return alpha * TanhGate(beta * x);
    case GateFunction::kHardSigmoid:
      return Clamped(MulAdd(alpha, x, beta), 0, 1);
    case GateFunction::kElu:
      return IfThenElse(x < F32(0), alpha * ExpMinusOne(Clamped(x, -20, 0)), x);
    case GateFunction::kSoftsign:
      return x / (F32(1) + Abs(x));
    case GateFunction::kSoftplus:
      return LogOnePlusExp(x);
    default:
      return AtLeast(x, 0);
  }
}

HWY_FLATTEN void ApplyGateFunction(const GateFunction& function, const float* a, const float* b,
                                   int64_t count, float* y) {
  const GateFunction f = function;
  const auto apply = [&](const auto& evaluate) HWY_ATTR {
    for (FullLanes<float> lanes = {0}; lanes.index < count; lanes.index += kLanes<float>) {
      V x = b != nullptr ? lanes.Load(a) + lanes.Load(b) : lanes.Load(a);
      if (f.clip != GateFunction::kNoClip) x = Clamped(x, -f.clip, f.clip);
      lanes.Store(evaluate(x), y);
    }
  };
  if (f.kind == GateFunction::kSigmoid) return apply([](V x) HWY_ATTR { return SigmoidGate(x); });
  if (f.kind == GateFunction::kTanh) return apply([](V x) HWY_ATTR { return TanhGate(x); });
  apply([&](V x) HWY_ATTR { return EvaluateRareGate(f, x); });
}

GateKernel GetGateKernel() { return &ApplyGateFunction; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetGateKernel);

GateKernel ChooseGateKernel() { return HWY_DYNAMIC_DISPATCH(GetGateKernel)(); }

}  // namespace doppio::ops
#endif
