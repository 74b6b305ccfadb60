// What the micro-kernels for all floating-point operands share: a tile's arguments and its sums.
#if defined(DOPPIO_GEMM_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_GEMM_TILE_INL_H_
#undef DOPPIO_GEMM_TILE_INL_H_
#else
#define DOPPIO_GEMM_TILE_INL_H_
#endif

#include <utility>

#include "doppio/kernels/gemm/epilogue-inl.h"
#include "doppio/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// A tile has 24 vectors of sums where there are 32 registers, and otherwise 12.
constexpr int64_t kNrPanels = kVectorsPerPanel == 1 ? 4 : 1;
constexpr int64_t kMr = std::clamp<int64_t>(12 / kVectorsPerPanel, 1, 6);
constexpr int64_t kNr = kNrPanels * kPanelWidth;
constexpr int64_t kMaxTilePanels = kMaxNr / kPanelWidth;
// The depth is cut into slices of at most this, so that a slice of B stays in the cache while a
// block of rows passes over it. Summing each slice separately also keeps a long sum accurate.
constexpr int64_t kKc = 384;

// A product of few rows gets wider tiles. It waits for memory, and several streams arrive faster.
constexpr int64_t TilePanels(int64_t rows) {
  return std::clamp(12 / kVectorsPerPanel / rows, kNrPanels, kMaxTilePanels);
}

// The arguments of a micro-kernel, for one slice of the depth. Only it knows the types of A and B.
struct Tile {
  const void* const* rows;
  int64_t step;
  std::span<const int64_t> segments;
  int64_t start;  // Within each segment.
  int64_t length;
  const void* b;
  int64_t panel_stride;
  // Moves on by `prefetch_step` bytes for each step along the depth.
  const char* prefetch;
  int64_t prefetch_step;
  // The sums of the earlier slices, or null.
  const float* earlier;
  int64_t earlier_stride;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
  // Which rows of C to prefetch.
  int64_t rows_ahead;

  template <class A, int64_t kRows>
  HWY_INLINE std::array<const A*, kRows> RowsAs(int64_t offset = 0) const {
    std::array<const A*, kRows> typed;
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kRows; ++i) typed[i] = static_cast<const A*>(rows[i]) + offset;
    return typed;
  }
};

template <int64_t kRows, int64_t kVectors, class Body>
HWY_INLINE void ForEachSum(const Body& body) {
  DOPPIO_UNROLL
  for (int64_t i = 0; i < kRows; ++i) {
    DOPPIO_UNROLL
    for (int64_t j = 0; j < kVectors; ++j) body(i, j, FullLanes<float>{j * kLanes<float>});
  }
}

// The sums of a tile, which stay in registers.
template <int64_t kRows, int64_t kPanels>
struct TileSums {
  static constexpr int64_t kVectors = kPanels * kVectorsPerPanel;

  HWY_INLINE void Start(const Tile& tile) {
    ForEachSum<kRows, kVectors>([&](int64_t i, int64_t j, auto)
                                    HWY_ATTR { sums[i][j] = Splat(0.0F); });
    const float* fetched = tile.epilogue.residual != nullptr ? tile.epilogue.residual : tile.c;
    ForEachSum<kRows, kPanels>([&](int64_t i, int64_t j, auto) HWY_ATTR {
      __builtin_prefetch(fetched + (tile.rows_ahead + i) * tile.c_stride + j * kPanelWidth);
    });
  }

  // Replaces each sum by `next(sum, row, lanes)`.
  template <class Next>
  HWY_INLINE void Update(const Next& next) {
    ForEachSum<kRows, kVectors>([&](int64_t i, int64_t j, FullLanes<float> lanes)
                                    HWY_ATTR { sums[i][j] = next(sums[i][j], i, lanes); });
  }

  // As ApplyEpilogue, but with each choice made once for the whole tile.
  HWY_INLINE void Finish(const Tile& tile) {
    const Epilogue epilogue = tile.epilogue;
    const int64_t c_stride = tile.c_stride;
    const auto add = [&](const float* terms, int64_t stride) HWY_ATTR {
      if (terms == nullptr) return;
      Update([&](Vec<float> sum, int64_t i, auto lanes)
                 HWY_ATTR { return Add(sum, lanes.Load(terms + i * stride)); });
    };
    add(tile.earlier, tile.earlier_stride);
    if (epilogue.scale != nullptr) {
      Update([&](Vec<float> sum, int64_t, auto lanes) HWY_ATTR {
        return MulAdd(sum, lanes.Load(epilogue.scale), lanes.Load(epilogue.shift));
      });
    } else {
      add(epilogue.shift, 0);
    }
    add(epilogue.residual, c_stride);
    const Clamp clamp = epilogue.clamp;
    if (clamp.has_low())
      Update([=](Vec<float> sum, int64_t, auto) HWY_ATTR { return AtLeast(sum, clamp.low); });
    if (clamp.has_high())
      Update([=](Vec<float> sum, int64_t, auto) HWY_ATTR { return AtMost(sum, clamp.high); });
    ForEachSum<kRows, kVectors>([&, c = tile.c](int64_t i, int64_t j, auto lanes)
                                    HWY_ATTR { lanes.Store(sums[i][j], c + i * c_stride); });
  }

  Vec<float> sums[kRows][kVectors];
};

using TileFunction = void (*)(const Tile&);

// A micro-kernel for each size of tile.
struct TileKernels {
  // `Kernel<rows, panels>::Multiply` is one of them.
  template <template <int64_t, int64_t> class Kernel>
  static constexpr TileKernels Of(int64_t kr) {
    return [kr]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return TileKernels{
          kr, {OrNull<Kernel, kIndex / kMaxTilePanels + 1, kIndex % kMaxTilePanels + 1>()...}};
    }
    (std::make_index_sequence<kMr * kMaxTilePanels>());
  }

  template <template <int64_t, int64_t> class Kernel, int64_t kRows, int64_t kPanels>
  static constexpr TileFunction OrNull() {
    if constexpr (kPanels <= TilePanels(kRows)) return &Kernel<kRows, kPanels>::Multiply;
    return nullptr;
  }

  TileFunction For(int64_t rows, int64_t panels) const {
    return functions[(rows - 1) * kMaxTilePanels + panels - 1];
  }

  int64_t kr;  // The rows of B in one step along the depth.
  std::array<TileFunction, kMr * kMaxTilePanels> functions;
};

// These two are in float32_cpu.cc.
extern const TileKernels kFloat32Tiles;
void ApplyEpilogueToRow(const float* sums, int64_t columns, Epilogue epilogue, float* c);

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
