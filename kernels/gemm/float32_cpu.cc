// The float32 micro-kernels, and their GemmConfig.
#include "doppio/kernels/gemm/config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/gemm/float32_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/gemm/block-inl.h"
#include "doppio/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE const float* RowOf(const GemmLhs& a, int64_t i) {
  return a.first.as<float>() + a.RowOffset(i);
}

HWY_FLATTEN void ApplyEpilogueToRow(const float* sums, int64_t columns, Epilogue epilogue,
                                    float* c) {
  ForEachVector<float>(0, columns, [&](auto lanes) HWY_ATTR {
    lanes.Store(ApplyEpilogue(lanes.Load(sums), epilogue, lanes, 0), c);
  });
}

template <int64_t kRows, int64_t kPanels>
struct Float32Tile {
  static HWY_NOINLINE HWY_FLATTEN void Multiply(const Tile& tile) {
    TileSums<kRows, kPanels> sums;
    sums.Start(tile);
    const std::array<const float*, kRows> rows = tile.RowsAs<float, kRows>();
    const auto* b = static_cast<const float*>(tile.b);
    const char* prefetch = tile.prefetch;
    const int64_t panel_stride = tile.panel_stride;
    for (const int64_t segment : tile.segments) {
      int64_t at = segment + tile.start * tile.step;
      for (const float* const end = b + tile.length * kPanelWidth; b != end;
           b += kPanelWidth, at += tile.step) {
        __builtin_prefetch(prefetch, 0, 2);
        prefetch += tile.prefetch_step;
        sums.Update([&](Vec<float> sum, int64_t i, FullLanes<float> lanes) HWY_ATTR {
          const float* panel = b + lanes.index / kPanelWidth * panel_stride;
          return MulAdd(Splat(rows[i][at]), LoadU(Tag<float>(), panel + lanes.index % kPanelWidth),
                        sum);
        });
      }
    }
    sums.Finish(tile);
  }
};

constinit const TileKernels kFloat32Tiles = TileKernels::Of<Float32Tile>(1);

struct Float32Slices {
  using A = float;
  using B = float;
  static constexpr int64_t kKr = 1;
  static constexpr int64_t kDepth = kKc;

  static const TileKernels& Prepare(Tile&, int64_t, int64_t) { return kFloat32Tiles; }
};

// The depthwise product uses no value twice, so it needs no blocking.
constexpr int64_t kDepthwiseRows = 5;
using RowSums = std::array<Vec<float>, kDepthwiseRows>;

// Each segment is summed apart, which keeps a long sum accurate.
template <class L>
HWY_INLINE RowSums DepthwiseSums(const GemmLhs& a,
                                 const std::array<const float*, kDepthwiseRows> rows,
                                 const float* b, L lanes) {
  RowSums totals;
  DOPPIO_UNROLL
  for (Vec<float>& total : totals) total = Splat(0.0F);
  for (const int64_t segment : a.segments) {
    RowSums sums;
    DOPPIO_UNROLL
    for (Vec<float>& sum : sums) sum = Splat(0.0F);
    for (int64_t k = 0; k < a.segment_length; ++k, b += kPanelWidth) {
      const Vec<float> factor = LoadU(Tag<float>(), b);
      DOPPIO_UNROLL
      for (int64_t i = 0; i < kDepthwiseRows; ++i)
        sums[i] = MulAdd(lanes.Load(rows[i] + segment + k * a.step), factor, sums[i]);
    }
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kDepthwiseRows; ++i) totals[i] = Add(totals[i], sums[i]);
  }
  return totals;
}

HWY_FLATTEN void MultiplyDepthwise(const PackedGemmArgs& given) {
  const PackedGemmArgs product = given;
  const GemmLhs& a = product.a;
  for (int64_t first = 0; first < product.rows; first += kDepthwiseRows) {
    std::array<const float*, kDepthwiseRows> rows;
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kDepthwiseRows; ++i)
      rows[i] = RowOf(a, std::min(first + i, product.rows - 1));
    ForEachVector<float>(0, product.columns, [&](auto lanes) HWY_ATTR {
      const int64_t lane = lanes.index % kPanelWidth;
      const RowSums sums = DepthwiseSums(
          a, rows, product.b.as<float>() + (lanes.index - lane) * a.depth() + lane, lanes);
      DOPPIO_UNROLL
      for (int64_t i = 0; i < kDepthwiseRows; ++i) {
        const int64_t offset = (first + i) * product.c_stride;
        if (first + i < product.rows)
          lanes.Store(ApplyEpilogue(sums[i], product.epilogue, lanes, offset), product.c + offset);
      }
    });
  }
}

HWY_NOINLINE HWY_FLATTEN void PackPanels(const MatrixView& matrix, int64_t depth, int64_t columns,
                                         void* packed, int64_t panel_stride) {
  const auto* const from = matrix.first.as<float>();
  const int64_t stride = matrix.column_stride != 1 ? matrix.column_stride : matrix.row_stride;
  auto* to = static_cast<float*>(packed);
  if (columns % kPanelWidth != 0)
    std::fill_n(to + columns / kPanelWidth * panel_stride, depth * kPanelWidth, 0.0F);
  if (matrix.column_stride != 1) {
    for (int64_t column = 0; column < columns; column += kPanelWidth, to += panel_stride) {
      Transpose(from + column * stride, stride, std::min(kPanelWidth, columns - column), depth, to,
                kPanelWidth);
    }
    return;
  }
  // A few rows at a time, because the panels all start in one set of the cache. The rows are
  // too short and too far apart for the hardware prefetcher.
  constexpr int64_t kRows = 8;
  for (int64_t first = 0; first < depth; first += kRows) {
    const int64_t end = std::min(first + kRows, depth);
    ForEachVector<float>(0, columns, [=](auto lanes) HWY_ATTR {
      float* panel = to + lanes.index / kPanelWidth * panel_stride + lanes.index % kPanelWidth;
      for (int64_t k = first; k < end; ++k) {
        __builtin_prefetch(from + (k + kRows) * stride + lanes.index, 0, 2);
        StoreU(lanes.Load(from + k * stride), Tag<float>(), panel + k * kPanelWidth);
      }
    });
  }
}

// Enough sums to hide the latency of a multiply-add. The last ones may repeat the last row.
constexpr int64_t kSmallRows = 8;

HWY_FLATTEN void MultiplySmall(const UnpackedGemmArgs& p, const float* bias) {
  HWY_ALIGN_MAX float packed[GemmConfig::kMaxSmallSide * GemmConfig::kMaxSmallSide];
  const bool packs = p.b.transposed;
  const int64_t b_stride = packs ? kPanelWidth : p.b.row_stride;
  const int64_t panel_stride = packs ? p.k * kPanelWidth : kPanelWidth;
  if (packs) PackPanels(p.b, p.k, p.n, packed, panel_stride);
  const float* const panels = packs ? packed : p.b.first.as<float>();
  for (int64_t first = 0; first < p.m; first += kSmallRows) {
    std::array<const float*, kSmallRows> rows;
    DOPPIO_UNROLL
    for (int64_t i = 0; i < kSmallRows; ++i)
      rows[i] = p.a.first.as<float>() + std::min(first + i, p.m - 1) * p.a.row_stride;
    ForEachVector<float>(0, p.n, [&](auto lanes) HWY_ATTR {
      std::array<Vec<float>, kSmallRows> sums;
      DOPPIO_UNROLL
      for (Vec<float>& sum : sums) sum = bias != nullptr ? lanes.Load(bias) : Splat(0.0F);
      const float* b = panels + lanes.index / kPanelWidth * (panel_stride - kPanelWidth);
      for (int64_t k = 0; k < p.k; ++k, b += b_stride) {
        const Vec<float> factor = lanes.Load(b);
        DOPPIO_UNROLL
        for (int64_t i = 0; i < kSmallRows; ++i)
          sums[i] = MulAdd(Splat(rows[i][k * p.a.column_stride]), factor, sums[i]);
      }
      DOPPIO_UNROLL
      for (int64_t i = 0; i < kSmallRows; ++i) {
        if (first + i < p.m) lanes.Store(sums[i], p.c + (first + i) * p.c_stride);
      }
    });
  }
}

GemmConfig GetConfig() {
  return {.a_type = DType::kFloat32,
          .b_type = DType::kFloat32,
          .mr = kMr,
          .nr = kNr,
          .kr = 1,
          .pack_b = &PackPanels,
          .gemm = &MultiplyPacked<Float32Slices>,
          .depthwise = &MultiplyDepthwise,
          .pack_a = &PackPanels,
          .small = &MultiplySmall,
          .library = &OneDnnSgemm,
          .library_name = "oneDNN sgemm"};
}

EpilogueFunction GetEpilogue() { return &ApplyEpilogueToRow; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetConfig);
HWY_EXPORT(GetEpilogue);

GemmConfig Float32GemmConfig() { return HWY_DYNAMIC_DISPATCH(GetConfig)(); }
EpilogueFunction ChooseEpilogue() { return HWY_DYNAMIC_DISPATCH(GetEpilogue)(); }

}  // namespace doppio::ops
#endif
