// The bfloat16 micro-kernels, and their configs. A 32-bit lane of packed B holds a *pair*: one
// column's element of an even row in its lower half, and that of the next row in its upper half.
#include "doppio/kernels/gemm/bfloat16.h"

#include "doppio/kernels/gemm/amx.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/gemm/bfloat16_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/gemm/block-inl.h"
#include "doppio/kernels/simd/half-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

constexpr uint32_t kUpperHalf = 0xffff0000;

// The nearest bfloat16 in the upper half of each lane, and 0 in the lower.
HWY_INLINE Vec<uint32_t> RoundedBits(Vec<float> values) {
  const auto bits = BitCast(Tag<uint32_t>(), values);
  const auto odd = And(hn::ShiftRight<16>(bits), Splat(1U));
  const auto nans = BitCast(Tag<uint32_t>(), VecFromMask(Tag<float>(), IsNaN(values)));
  return And(Or(bits + odd + Splat(0x7fffU), nans), Splat(kUpperHalf));
}

// The pairs of a tile from `column` on. `b` points into its first panel.
HWY_INLINE Vec<uint32_t> LoadPairs(const uint32_t* b, int64_t panel_stride, int64_t column) {
  return LoadU(Tag<uint32_t>(), b + column / kPanelWidth * panel_stride + column % kPanelWidth);
}
HWY_INLINE Vec<float> EvenRow(Vec<uint32_t> pairs) {
  return BitCast(Tag<float>(), hn::ShiftLeft<16>(pairs));
}
HWY_INLINE Vec<float> OddRow(Vec<uint32_t> pairs) {
  return BitCast(Tag<float>(), And(pairs, Splat(kUpperHalf)));
}

HWY_FLATTEN void PackPairs(const MatrixView& matrix, int64_t depth, int64_t columns, void* packed,
                           int64_t panel_stride) {
  constexpr int64_t kRows = 128;
  HWY_ALIGN_MAX float panel[kRows * kPanelWidth];
  const PackFunction pack = Float32GemmConfig().pack_b;
  for (int64_t column = 0; column < columns; column += kPanelWidth) {
    uint32_t* to = static_cast<uint32_t*>(packed) + column / kPanelWidth * panel_stride / 2;
    for (int64_t first = 0; first < depth; first += kRows) {
      const int64_t rows = std::min(kRows, depth - first);
      pack(matrix.From(first, column), rows, std::min(kPanelWidth, columns - column), panel, 0);
      if (rows % 2 == 1) std::fill_n(panel + rows * kPanelWidth, kPanelWidth, 0.0F);
      for (int64_t row = 0; row < rows; row += 2, to += kPanelWidth) {
        for (int64_t i = 0; i < kPanelWidth; i += kLanes<float>) {
          const float* even = panel + row * kPanelWidth + i;
          StoreU(Or(hn::ShiftRight<16>(RoundedBits(Load(Tag<float>(), even))),
                    RoundedBits(Load(Tag<float>(), even + kPanelWidth))),
                 Tag<uint32_t>(), to + i);
        }
      }
    }
  }
}

HWY_INLINE void RoundRun(const float* from, int64_t count, float* to) {
  ForEachVector<float>(0, count, [=](auto lanes) HWY_ATTR {
    lanes.Store(BitCast(Tag<float>(), RoundedBits(lanes.Load(from))), to);
  });
}

HWY_INLINE void RoundRun(const float* from, int64_t count, BFloat16* to) {
  int64_t i = 0;
  for (; i + kLanes<float> <= count; i += kLanes<float>) StoreRounded(from + i, to + i);
  for (; i < count; ++i) to[i] = RoundTo<BFloat16>(from[i]);
}

template <class T>
HWY_FLATTEN void RoundRows(const GemmLhs& given, int64_t rows, void* rounded, int64_t row_stride) {
  const GemmLhs a = given;
  for (int64_t i = 0; i < rows; ++i) {
    T* to = static_cast<T*>(rounded) + i * row_stride;
    for (const int64_t segment : a.segments) {
      RoundRun(a.first.as<float>() + a.RowOffset(i) + segment, a.segment_length, to);
      to += a.segment_length;
    }
    std::fill_n(to, row_stride - a.depth(), T{});
  }
}

// Widens B in registers. A is float32 that has been rounded.
template <int64_t kRows, int64_t kPanels>
struct WideningTile {
  static constexpr int64_t kVectors = kPanels * kVectorsPerPanel;
  // Whether the sums take nearly all registers.
  static constexpr bool kIsFull = 3 * kRows * kVectors > 2 * kMr* kNrPanels* kVectorsPerPanel;
  // The vectors of B that are widened at a time.
  static constexpr int64_t kGroup = std::min(kPanels, kNrPanels) * kVectorsPerPanel;

  static HWY_NOINLINE HWY_FLATTEN void Multiply(const Tile& tile) {
    TileSums<kRows, kPanels> sums;
    sums.Start(tile);
    const std::array<const float*, kRows> rows = tile.RowsAs<float, kRows>(tile.start);
    const char* prefetch = tile.prefetch;
    // Adds the products with row k of B, or with the next one.
    const auto add_row = [&, b = static_cast<const uint32_t*>(tile.b),
                          panel_stride = tile.panel_stride / 2](int64_t k, bool odd) HWY_ATTR {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += tile.prefetch_step;
      DOPPIO_UNROLL
      for (int64_t first = 0; first < kVectors; first += kGroup) {
        ForEachSum<kRows, kGroup>([&](int64_t i, int64_t j, auto) HWY_ATTR {
          const auto pairs =
              LoadPairs(b + k * (kPanelWidth / 2), panel_stride, (first + j) * kLanes<float>);
          Vec<float>& sum = sums.sums[i][first + j];
          sum = MulAdd(Splat(rows[i][odd ? k + 1 : k]), odd ? OddRow(pairs) : EvenRow(pairs), sum);
        });
        if constexpr (kIsFull) {
          HWY_FENCE;  // The next group loads A again, and so needs no more registers.
        }
      }
    };
    if constexpr (!kIsFull) {
      for (int64_t k = 0; k != tile.length; k += 2) {
        add_row(k, false);
        add_row(k, true);
      }
    } else {
      // No registers are left to widen both rows at once. So a few even rows precede their odd
      // ones.
      constexpr int64_t kRun = 64;
      for (int64_t first = 0; first < tile.length; first += kRun) {
        const int64_t end = std::min(first + kRun, tile.length);
        for (int64_t k = first; k != end; k += 2) add_row(k, false);
        for (int64_t k = first; k != end; k += 2) add_row(k, true);
      }
    }
    sums.Finish(tile);
  }
};

constexpr TileKernels kWideningTiles = TileKernels::Of<WideningTile>(1);

struct WideningSlices {
  using A = float;
  using B = BFloat16;
  static constexpr int64_t kKr = 2;
  static constexpr int64_t kDepth = kKc;

  static const TileKernels& Prepare(Tile&, int64_t, int64_t) { return kWideningTiles; }
};

// Many rows repay widening a slice once, into the cache. The kernels of float32 then multiply it.
class BufferedSlices : public WideningSlices {
 public:
  HWY_FLATTEN const TileKernels& Prepare(Tile& slice, int64_t rows, int64_t panels) {
    if (rows <= 3 * kMr) return kWideningTiles;
    const int64_t size = slice.length * kPanelWidth;
    for (int64_t panel = 0; panel < panels; ++panel) {
      const uint32_t* from = static_cast<const uint32_t*>(slice.b) + panel * slice.panel_stride / 2;
      for (float *to = widened_ + panel * size, *end = to + size; to != end;
           to += 2 * kPanelWidth, from += kPanelWidth) {
        DOPPIO_UNROLL
        for (int64_t i = 0; i < kPanelWidth; i += kLanes<float>) {
          const Vec<uint32_t> pairs = LoadU(Tag<uint32_t>(), from + i);
          Store(EvenRow(pairs), Tag<float>(), to + i);
          Store(OddRow(pairs), Tag<float>(), to + kPanelWidth + i);
        }
      }
    }
    slice.b = widened_;
    slice.panel_stride = size;
    return kFloat32Tiles;
  }

 private:
  alignas(64) float widened_[kDepth * kNr];
};

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_TARGET == HWY_AVX3
// Highway has no such target, so this is outside its region and names its own instructions.
namespace doppio::ops::HWY_NAMESPACE {

// vdpbf16ps adds the products of two pairs to each sum. It takes denormals for 0.
template <int64_t kRows, int64_t kPanels>
struct DotProductTile {
  __attribute__((target(HWY_TARGET_STR ",avx512bf16"))) static HWY_NOINLINE HWY_FLATTEN void
  Multiply(const Tile& tile) {
    TileSums<kRows, kPanels> sums;
    sums.Start(tile);
    const std::array<const BFloat16*, kRows> rows = tile.RowsAs<BFloat16, kRows>(tile.start);
    const auto* b = static_cast<const uint32_t*>(tile.b);
    const char* prefetch = tile.prefetch;
    const int64_t panel_stride = tile.panel_stride / 2;
    for (int64_t k = 0; k != tile.length; k += 2, b += kPanelWidth) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += tile.prefetch_step;
      DOPPIO_UNROLL
      for (int64_t i = 0; i < kRows; ++i) {
        const auto a =
            reinterpret_cast<__m512bh>(_mm512_broadcastd_epi32(_mm_loadu_si32(rows[i] + k)));
        DOPPIO_UNROLL
        for (int64_t j = 0; j < kPanels; ++j) {
          const auto pairs = reinterpret_cast<__m512bh>(_mm512_loadu_si512(b + j * panel_stride));
          sums.sums[i][j].raw = _mm512_dpbf16_ps(sums.sums[i][j].raw, a, pairs);
        }
      }
    }
    sums.Finish(tile);
  }
};

constexpr TileKernels kDotProductTiles = TileKernels::Of<DotProductTile>(2);

struct DotProductSlices {
  using A = BFloat16;
  using B = BFloat16;
  static constexpr int64_t kKr = 2;
  static constexpr int64_t kDepth = 2 * kKc;

  static const TileKernels& Prepare(Tile&, int64_t, int64_t) { return kDotProductTiles; }
};

}  // namespace doppio::ops::HWY_NAMESPACE
#endif

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 && defined(DOPPIO_AMX)
// Sums up to kMaxNr columns on AMX, in slices that keep a long sum accurate.
HWY_INLINE void SumOnAmx(const PackedGemmArgs& product, int64_t column, int64_t panels,
                         float* sums) {
  constexpr int64_t kSliceDepth = 4096;
  constexpr int64_t kBytes = sizeof(BFloat16);
  alignas(64) float slice[kBlockRows * kMaxNr];
  const int64_t depth = product.a.depth();
  for (int64_t first = 0; first < depth; first += kSliceDepth) {
    MultiplyBFloat16OnAmx({.a = (product.a.first + first).as<std::byte>(),
                           .a_stride = product.a.row_stride * kBytes,
                           .rows = product.rows,
                           .words = std::min(kSliceDepth, depth - first) / 2,
                           .b = (product.b + column * depth + first * kPanelWidth).as<std::byte>(),
                           .panel_stride = PairedPanelSize(depth) * kBytes,
                           .panels = panels,
                           .sums = first == 0 ? sums : slice,
                           .sums_stride = kMaxNr * sizeof(float)});
    for (int64_t row = 0; first > 0 && row < product.rows; ++row) {
      for (int64_t panel = 0; panel < panels; ++panel) {
        const FullLanes<float> lanes = {row * kMaxNr + panel * kPanelWidth};
        lanes.Store(Add(lanes.Load(sums), lanes.Load(slice)), sums);
      }
    }
  }
}

// For at most kBlockRows rows.
HWY_FLATTEN void MultiplyPairsWithAmx(const PackedGemmArgs& product) {
  alignas(64) float sums[kBlockRows * kMaxNr];
  for (int64_t column = 0; column < product.columns; column += kMaxNr) {
    const int64_t columns = std::min(kMaxNr, product.columns - column);
    SumOnAmx(product, column, PanelsOf(columns), sums);
    const Epilogue epilogue = product.epilogue.From(column, column);
    for (int64_t row = 0; row < product.rows; ++row) {
      const int64_t offset = row * product.c_stride;
      float* const c = product.c + offset + column;
      ForEachVector<float>(0, columns, [&](auto lanes) HWY_ATTR {
        lanes.Store(ApplyEpilogue(lanes.Load(sums + row * kMaxNr), epilogue, lanes, offset), c);
      });
    }
  }
}

// One or two rows only wait for B, and would not repay configuring the tiles.
void MultiplyWithAmxOrVectors(const PackedGemmArgs& product) {
  if (product.rows <= 2) return MultiplyPacked<DotProductSlices>(product);
  MultiplyPairsWithAmx(product);
}
#endif

template <class Slices>
BFloat16GemmConfig BFloat16ConfigOf(const char* name, double speedup) {
  using A = typename Slices::A;
  const DType a_type = std::is_same_v<A, float> ? DType::kFloat32 : DType::kBFloat16;
  return {{a_type, DType::kBFloat16, kMr, kNr, Slices::kKr, &PackPairs, &MultiplyPacked<Slices>},
          &RoundRows<A>,
          name,
          speedup};
}

std::vector<BFloat16GemmConfig> GetBFloat16Configs() {
  std::vector configs = {BFloat16ConfigOf<BufferedSlices>("widening", 1)};
#if HWY_TARGET == HWY_AVX2
  // AMD's cores widen on ports that do not multiply, which makes it free.
  configs.push_back(BFloat16ConfigOf<WideningSlices>("widening in registers",
                                                     __builtin_cpu_is("amd") ? 1 : 0.85));
#elif HWY_TARGET == HWY_AVX3
  // AMD's cores start a vdpbf16ps as often as a multiply-add, and Intel's at most half as often.
  if (__builtin_cpu_supports("avx512bf16")) {
    configs.push_back(
        BFloat16ConfigOf<DotProductSlices>("AVX-512 BF16", __builtin_cpu_is("amd") ? 2 : 0.75));
#ifdef DOPPIO_AMX
    // An estimate: AMX peaks at 16 times the rate of float32, but waits for loads and the rounding.
    if (CanUseAmx()) {
      configs.push_back(BFloat16ConfigOf<DotProductSlices>("AMX", 5));
      configs.back().gemm = &MultiplyWithAmxOrVectors;
    }
#endif
  }
#endif
  return configs;
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetBFloat16Configs);

std::vector<BFloat16GemmConfig> BFloat16GemmConfigs() {
  return HWY_DYNAMIC_DISPATCH(GetBFloat16Configs)();
}

}  // namespace doppio::ops
#endif
