// The integer micro-kernel for any way of adding a quad's products to a 32-bit sum.
#if defined(DOPPIO_GEMM_INTEGER_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_GEMM_INTEGER_TILE_INL_H_
#undef DOPPIO_GEMM_INTEGER_TILE_INL_H_
#else
#define DOPPIO_GEMM_INTEGER_TILE_INL_H_
#endif

#include <cstring>
#include <utility>

#include "doppio/kernels/gemm/integer_tile.h"
#include "doppio/kernels/layout/even_parts.h"
#include "doppio/kernels/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using Quads = Vec<int32_t>;
constexpr int64_t kQuadVectors = kPanelWidth / kLanes<int32_t>;  // In a panel's row of quads.

HWY_INLINE Quads SplatQuad(const std::byte* quad) {
  int32_t bits = 0;
  std::memcpy(&bits, quad, sizeof(bits));
  return Splat(bits);
}

HWY_INLINE Quads LoadQuads(const std::byte* row, int64_t vector) {
  return Load(Tag<int32_t>(), reinterpret_cast<const int32_t*>(row) + vector * kLanes<int32_t>);
}

// Stops the compiler from regrouping a sum of integers, for which it would run out of registers.
HWY_INLINE Quads InOrder(Quads sum) {
#ifdef DOPPIO_X86
  asm("" : "+v"(sum.raw));
#endif
  return sum;
}

// Some rows of a block, times some of its panels.
struct IntegerTile {
  const std::byte* a;
  const std::byte* b;
  int32_t* sums;
  const std::byte* prefetch;
  int64_t prefetch_step;  // For each quad.
};

// Multiplies `count` tiles, one below the other. A Dot has kRows, kPanels, and `Add(sums, a, b)`,
// which adds the dot product of each pair of quads.
template <class Dot, int64_t kRows, int64_t kPanels>
HWY_NOINLINE HWY_FLATTEN void MultiplyQuads(const IntegerBlock& block, IntegerTile& tile,
                                            int64_t count) {
  constexpr int64_t kVectors = kPanels * kQuadVectors;
  const int64_t a_stride = block.a_stride;
  const int64_t panel_bytes = block.panel_bytes;
  const int64_t sums_stride = block.sums_stride;
  const int64_t prefetch_step = tile.prefetch_step;
  for (; count > 0; --count, tile.a += kRows * a_stride, tile.sums += kRows * sums_stride) {
    Quads sums[kRows][kVectors];
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kRows; ++i) {
      DOPPIO_UNROLL
      for (int64_t j = 0; j < kVectors; ++j) sums[i][j] = Splat(0);
    }
    const std::byte* prefetch = tile.prefetch;
    for (const std::byte *a = tile.a, *b = tile.b, *end = a + block.quads * kQuad; a != end;
         a += kQuad, b += kPanelQuadBytes, prefetch += prefetch_step) {
      __builtin_prefetch(prefetch, 0, 2);
      Quads weights[kVectors];
      DOPPIO_UNROLL
      for (int64_t j = 0; j < kVectors; ++j)
        weights[j] = LoadQuads(b + j / kQuadVectors * panel_bytes, j % kQuadVectors);
      DOPPIO_UNROLL
      for (int64_t i = 0; i < kRows; ++i) {
        const Quads quad = SplatQuad(a + i * a_stride);
        DOPPIO_UNROLL
        for (int64_t j = 0; j < kVectors; ++j) sums[i][j] = Dot::Add(sums[i][j], quad, weights[j]);
      }
    }
    tile.prefetch = prefetch;
    int32_t* to = tile.sums;
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kRows; ++i, to += sums_stride) {
      DOPPIO_UNROLL
      for (int64_t j = 0; j < kVectors; ++j)
        Store(sums[i][j], Tag<int32_t>(), to + j * kLanes<int32_t>);
    }
  }
}

template <class Dot, size_t... kIndex>
constexpr auto QuadTileFunctions(std::index_sequence<kIndex...>) {
  return std::array{&MultiplyQuads<Dot, kIndex / Dot::kPanels + 1, kIndex % Dot::kPanels + 1>...};
}

template <class Dot>
void MultiplyIntegerBlock(const IntegerBlock& block) {
  static constexpr auto kTiles =
      QuadTileFunctions<Dot>(std::make_index_sequence<Dot::kRows * Dot::kPanels>());
  const EvenParts tiles(block.rows, Dot::kRows);
  for (int64_t panel = 0; panel < block.panels; panel += Dot::kPanels) {
    const int64_t panels = std::min(Dot::kPanels, block.panels - panel);
    const std::byte* const b = block.b + panel * block.panel_bytes;
    // Between them the tiles prefetch as many panels again, at an even pace.
    const int64_t step =
        std::min(internal::CeilDiv(panels * kPanelQuadBytes, tiles.parts), kPanelQuadBytes);
    IntegerTile tile = {block.a, b, block.sums + panel * kPanelWidth,
                        b + panels * block.panel_bytes, step};
    const auto* const multiply = &kTiles[(tiles.size - 1) * Dot::kPanels + panels - 1];
    if (tiles.larger > 0) multiply[Dot::kPanels](block, tile, tiles.larger);
    multiply[0](block, tile, tiles.parts - tiles.larger);
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
