// A block goes through all the steps while it is in the first-level cache.
#include "doppio/operators/fused/elementwise_chain.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/fused/elementwise_chain_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/simd/elementary-inl.h"
#include "doppio/operators/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using Chained = ElementwiseChain;

// to = function(from, operand) for `count` elements, which start at `position` of the result.
template <class Function>
HWY_NOINLINE HWY_FLATTEN void ApplyStep(const float* from, const float* operand,
                                        const Periodic periodic, int64_t position, int64_t count,
                                        float* to, const Function function) {
  int64_t element = position / periodic.repeat % periodic.period;
  int64_t repeated = position % periodic.repeat;
  for (int64_t done = 0, run = 0; done < count; done += run) {
    if (periodic.repeat == 1) {
      run = std::min(periodic.period - element, count - done);
      ForEachVector<float>(0, run, [=](auto lanes) HWY_ATTR {
        lanes.Store(function(lanes.Load(from + done), lanes.Load(operand + element)), to + done);
      });
      element = 0;
    } else {
      run = std::min(periodic.repeat - std::exchange(repeated, 0), count - done);
      ForEachVector<float>(0, run, [=, value = operand[element]](auto lanes) HWY_ATTR {
        lanes.Store(function(lanes.Load(from + done), Splat(value)), to + done);
      });
      if (++element == periodic.period) element = 0;
    }
  }
}

void RunStep(const Chained::Step& step, const float* from, const float* operand, int64_t position,
             int64_t count, float* to) {
  const auto apply = [&](const auto& function) HWY_ATTR {
    ApplyStep(from, operand, step.operand, position, count, to, function);
  };
  switch (step.action) {
    case Chained::kRelu:
      return apply([](V x, V) HWY_ATTR { return AtLeast(x, 0); });
    case Chained::kAdd:
      return apply([](V x, V b) HWY_ATTR { return hn::Add(x, b); });
    case Chained::kSub:
      return apply([](V x, V b) HWY_ATTR { return hn::Sub(x, b); });
    case Chained::kMul:
      return apply([](V x, V b) HWY_ATTR { return hn::Mul(x, b); });
    case Chained::kDiv:
      return apply([](V x, V b) HWY_ATTR { return hn::Div(x, b); });
    case Chained::kSubFrom:
      return apply([](V x, V a) HWY_ATTR { return hn::Sub(a, x); });
    case Chained::kDivInto:
      return apply([](V x, V a) HWY_ATTR { return hn::Div(a, x); });
  }
}

Kernel ChainKernel(const Chained::Plan& plan) {
  return {"chain", [plan](const Buffers& io) HWY_ATTR {
            ForAlignedRanges(plan.elements, [&](int64_t begin, int64_t end) HWY_ATTR {
              constexpr int64_t kBlock = 512;
              HWY_ALIGN_MAX float block[kBlock];
              for (int64_t first = begin; first < end; first += kBlock) {
                const float* from = io.in<float>(0) + first;
                for (const Chained::Step& step : plan.steps) {
                  float* to = &step == &plan.steps.back() ? io.out<float>(0) + first : block;
                  RunStep(step, from, io.in<float>(step.input), first,
                          std::min(kBlock, end - first), to);
                  from = block;
                }
              }
            });
          }};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(ChainKernel);

Kernel ElementwiseChain::Cpu(const Plan& plan, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(ChainKernel)(plan);
}

}  // namespace doppio::ops
#endif
