// The figures are measured ratios, rounded toward the parts.
#include "doppio/compiler/fused/attention_cost.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/compiler/fused/attention_cost.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

int64_t FloatLanes() { return hwy::HWY_NAMESPACE::Lanes(hwy::HWY_NAMESPACE::ScalableTag<float>()); }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {
namespace {

HWY_EXPORT(FloatLanes);

// The parts' time over the kernel's, if every lane has a query and K and V are in a cache.
double BestSpeedupOfAttention(const AttentionParams& p, int64_t lanes) {
  // Entmax skips the keys outside the support, and gains most where it needs no logarithms.
  const bool has_alpha_input = p.alpha_elements > 0;
  if (!has_alpha_input && (p.alpha == 1.5 || p.alpha == 2) && p.keys >= 128)
    return p.keys >= 256 ? 1.55 : 1.25;
  // Narrow products are cheap, so most time goes to the parts' passes over the scores.
  if (p.width + p.value_width <= 32) return 1.2;
  // Those passes are slow once the scores do not fit into a cache.
  if (p.queries * p.keys >= 1 << 18 || p.rows() * p.keys >= 1 << 22) return 1.15;
  if ((has_alpha_input || p.alpha > 1) && p.keys >= 256) return 1.1;
  // Otherwise both do the same work, and only wide vectors repay transposing Q and Y.
  return lanes >= 16 && p.keys >= 24 ? 1.07 : 0.9;
}

// The factor by which this shape slows the kernel down.
double OverheadOfAttention(const AttentionParams& p, int64_t lanes, int64_t copies) {
  // In the time that one query takes.
  constexpr int64_t kCopyCost = 10;
  constexpr int64_t kCostOfReadingMemory = 20;
  constexpr int64_t kCachedElements = 1 << 21;

  // A lone query has a path of its own. But if all share K and V, the parts multiply them at once.
  const int64_t key_heads = p.batch * p.key_heads;
  if (p.queries == 1 && copies == 0 && (key_heads > 1 || p.rows() == 1)) return 1;
  int64_t cost = (p.queries + lanes - 1) / lanes * lanes + copies * kCopyCost;
  if (key_heads * p.keys * (p.width + p.value_width) > kCachedElements)
    cost += kCostOfReadingMemory;
  return static_cast<double>(cost) / static_cast<double>(p.queries);
}

}  // namespace

bool AttentionBeatsItsParts(const AttentionParams& p, int64_t copies) {
  const int64_t lanes = HWY_DYNAMIC_DISPATCH(FloatLanes)();
  return BestSpeedupOfAttention(p, lanes) >= OverheadOfAttention(p, lanes, copies);
}

}  // namespace doppio::ops
#endif
