// The integer micro-kernels of each SIMD target, and which of them this processor can run.
#include "doppio/kernels/gemm/integer_tile.h"

#include "doppio/kernels/gemm/amx.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/gemm/integer_tile_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/gemm/short_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Twelve vectors of sums, as every target has at least 16 registers.
constexpr int64_t kQuadTileRows = std::clamp<int64_t>(12 / kQuadVectors, 1, 6);

#ifdef DOPPIO_X86

struct Int16Dot {
  static constexpr int64_t kRows = kQuadTileRows;
  static constexpr int64_t kPanels = 1;

  static HWY_INLINE Quads Add(Quads sums, Quads a, Quads b) {
    return InOrder(hn::Add(sums, Quads{DOPPIO_X86(madd_epi16)(a.raw, b.raw)}));
  }
};

#if HWY_TARGET != HWY_SSE4
// VNNI is no part of either target, so the compiler would refuse its intrinsics here.
struct VnniDot {
  static constexpr bool kAvx512 = HWY_TARGET == HWY_AVX3;
  static constexpr std::string_view kName = kAvx512 ? "AVX-512 VNNI" : "AVX-VNNI";
  static constexpr int64_t kRows = kQuadTileRows;
  static constexpr int64_t kPanels = kAvx512 ? 4 : 1;

  static bool IsSupported() {
    std::array<unsigned, 4> words = {};
    auto& [eax, ebx, ecx, edx] = words;
    __get_cpuid_count(7, kAvx512 ? 0 : 1, &eax, &ebx, &ecx, &edx);
    return (kAvx512 ? ecx & bit_AVX512VNNI : eax & bit_AVXVNNI) != 0;
  }

  static HWY_INLINE Quads Add(Quads sums, Quads a, Quads b) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sums;
  }
};
#endif

#if HWY_TARGET == HWY_AVX3 && defined(DOPPIO_AMX)
// VNNI reads the same layout, and takes the blocks that would not repay configuring the tiles.
void MultiplyWithAmx(const IntegerBlock& block) {
  constexpr int64_t kMinRows = 5;
  constexpr int64_t kMinVectorProducts = 1024;
  if (block.rows < kMinRows || block.rows * block.quads * block.panels < kMinVectorProducts)
    return MultiplyIntegerBlock<VnniDot>(block);
  MultiplyIntegersOnAmx({block.a, block.a_stride, block.rows, block.quads, block.b,
                         block.panel_bytes, block.panels, block.sums,
                         block.sums_stride * int64_t{sizeof(int32_t)}});
}
#endif

std::vector<IntegerConfig> FindIntegerConfigs() {
  std::vector<IntegerConfig> configs;
#if HWY_TARGET == HWY_AVX3 && defined(DOPPIO_AMX)
  if (VnniDot::IsSupported() && CanUseAmxForIntegers())
    configs.push_back({"AMX", &MultiplyWithAmx});
#endif
#if HWY_TARGET != HWY_SSE4
  if (VnniDot::IsSupported()) configs.push_back({VnniDot::kName, &MultiplyIntegerBlock<VnniDot>});
#endif
  configs.push_back({.name = HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET),
                     .multiply = &MultiplyWithShortSums,
                     .write_plan = &WriteShortSumPlan,
                     .plan_bytes = &ShortSumPlanBytes,
                     .multiply_int16 = &MultiplyIntegerBlock<Int16Dot>});
  return configs;
}

#else

struct PortableDot {
  static constexpr int64_t kRows = kQuadTileRows;
  static constexpr int64_t kPanels = 1;

  template <int kByte>
  static HWY_INLINE Quads Product(Quads a, Quads b) {
    return Mul(And(hn::ShiftRight<8 * kByte>(a), Splat(0xff)),
               hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * kByte>(b)));
  }
  static HWY_INLINE Quads Add(Quads sums, Quads a, Quads b) {
    sums = hn::Add(hn::Add(sums, Product<0>(a, b)), Product<1>(a, b));
    return hn::Add(hn::Add(sums, Product<2>(a, b)), Product<3>(a, b));
  }
};

std::vector<IntegerConfig> FindIntegerConfigs() {
  return {{"portable", &MultiplyIntegerBlock<PortableDot>}};
}

#endif

std::span<const IntegerConfig> GetIntegerConfigs() {
  static const auto* const kConfigs = new std::vector(FindIntegerConfigs());  // Outlives exit.
  return *kConfigs;
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetIntegerConfigs);

std::span<const IntegerConfig> IntegerConfigs() {
  return HWY_DYNAMIC_DISPATCH(GetIntegerConfigs)();
}

}  // namespace doppio::ops
#endif
