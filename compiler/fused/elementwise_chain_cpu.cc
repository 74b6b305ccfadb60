// A block goes through all the links while it is in the first-level cache.
#include "doppio/compiler/fused/elementwise_chain.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/compiler/fused/elementwise_chain_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/elementary-inl.h"
#include "doppio/kernels/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// to = function(from, operand) for `count` elements, which start at `position` of the result.
template <class Function>
HWY_NOINLINE HWY_FLATTEN void ApplyLink(const float* from, const float* operand,
                                        const PeriodicLink periodic, int64_t position,
                                        int64_t count, float* to, const Function function) {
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

void RunLink(const PeriodicLink& link, const float* from, const float* operand, int64_t position,
             int64_t count, float* to) {
  const auto apply = [&](const auto& function) HWY_ATTR {
    ApplyLink(from, operand, link, position, count, to, function);
  };
  switch (link.action) {
    case ElementwiseChain::kClamp:
      if (const Clamp clamp = link.clamp; clamp.has_high())
        return apply([=](V x, V) HWY_ATTR { return Clamped(x, clamp.low, clamp.high); });
      return apply([low = link.clamp.low](V x, V) HWY_ATTR { return AtLeast(x, low); });
    case ElementwiseChain::kAdd:
    case ElementwiseChain::kSum:
      return apply([](V x, V b) HWY_ATTR { return hn::Add(x, b); });
    case ElementwiseChain::kSub:
      return apply([](V x, V b) HWY_ATTR { return hn::Sub(x, b); });
    case ElementwiseChain::kMul:
      return apply([](V x, V b) HWY_ATTR { return hn::Mul(x, b); });
    case ElementwiseChain::kDiv:
      return apply([](V x, V b) HWY_ATTR { return hn::Div(x, b); });
    case ElementwiseChain::kSubFrom:
      return apply([](V x, V a) HWY_ATTR { return hn::Sub(a, x); });
    case ElementwiseChain::kDivInto:
      return apply([](V x, V a) HWY_ATTR { return hn::Div(a, x); });
  }
}

void RunChain(std::span<const PeriodicLink> links, int64_t elements, const Buffers& io,
              const float* x, float* y) {
  ForAlignedRanges(elements, [&](int64_t begin, int64_t end) HWY_ATTR {
    constexpr int64_t kBlock = 512;
    HWY_ALIGN_MAX float block[kBlock];
    for (int64_t first = begin; first < end; first += kBlock) {
      const float* from = x + first;
      for (const PeriodicLink& link : links) {
        // A clamp ignores its operand, but loads it.
        const float* operand =
            link.action == ElementwiseChain::kClamp ? &link.clamp.low : io.in<float>(link.input);
        RunLink(link, from, operand, first, std::min(kBlock, end - first),
                &link == &links.back() ? y + first : block);
        from = block;
      }
    }
  });
}

ChainFunction GetRunChain() { return &RunChain; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetRunChain);

ChainFunction ChooseChainFunction() { return HWY_DYNAMIC_DISPATCH(GetRunChain)(); }

}  // namespace doppio::ops
#endif
