// The float32 micro-kernels, and their GemmConfig.
#include <utility>

#include "doppio/kernels/gemm/config.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/gemm/float32_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/gemm/epilogue-inl.h"
#include "doppio/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// A tile has 24 vectors of sums where there are 32 registers, and otherwise 12.
constexpr int64_t kNrPanels = kVectorsPerPanel == 1 ? 4 : 1;
constexpr int64_t kMr = std::clamp<int64_t>(12 / kVectorsPerPanel, 1, 6);
constexpr int64_t kNr = kNrPanels * kPanelWidth;
constexpr int64_t kMaxTilePanels = kMaxNr / kPanelWidth;
// The depth is cut into slices of at most this, so that a slice of B stays in the cache while a
// block of rows passes over it. Summing each slice separately also keeps a long sum accurate.
constexpr int64_t kKc = kNrPanels == 1 ? 384 : 256;
// A tile with fewer terms than this would finish before its own rows of C arrive.
constexpr int64_t kShallowDepth = 128;

// A product of few rows gets wider tiles. It waits for memory, and several streams arrive faster.
constexpr int64_t TilePanels(int64_t rows) {
  return std::clamp(12 / kVectorsPerPanel / rows, kNrPanels, kMaxTilePanels);
}

HWY_INLINE const float* RowOf(const GemmLhs& a, int64_t i) {
  return a.first.as<float>() + a.RowOffset(i);
}

HWY_FLATTEN void ApplyEpilogueToRow(const float* sums, int64_t columns, Epilogue epilogue,
                                    float* c) {
  ForEachVector<float>(0, columns, [&](auto lanes) HWY_ATTR {
    lanes.Store(ApplyEpilogue(lanes.Load(sums), epilogue, lanes, 0), c);
  });
}

// The arguments of MultiplyTile, for one slice of the depth.
struct Tile {
  const float* const* rows;
  int64_t step;
  std::span<const int64_t> segments;
  int64_t start;  // Within each segment.
  int64_t length;
  const float* b;
  int64_t panel_stride;
  // Moves on by `prefetch_step` bytes for each row of B.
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
};

template <int64_t kRows, int64_t kVectors, class Body>
HWY_INLINE void ForEachSum(const Body& body) {
  DOPPIO_UNROLL
  for (int64_t i = 0; i < kRows; ++i) {
    DOPPIO_UNROLL
    for (int64_t j = 0; j < kVectors; ++j) body(i, j, FullLanes<float>{j * kLanes<float>});
  }
}

template <int64_t kRows, int64_t kPanels>
HWY_NOINLINE HWY_FLATTEN void MultiplyTile(const Tile& tile) {
  constexpr int64_t kVectors = kPanels * kVectorsPerPanel;
  Vec<float> sums[kRows][kVectors];
  const auto update = [&](const auto& next) HWY_ATTR {
    ForEachSum<kRows, kVectors>([&](int64_t i, int64_t j, FullLanes<float> lanes)
                                    HWY_ATTR { sums[i][j] = next(sums[i][j], i, lanes); });
  };
  ForEachSum<kRows, kVectors>([&](int64_t i, int64_t j, auto)
                                  HWY_ATTR { sums[i][j] = Splat(0.0F); });

  const float* fetched = tile.epilogue.residual != nullptr ? tile.epilogue.residual : tile.c;
  ForEachSum<kRows, kPanels>([&](int64_t i, int64_t j, auto) HWY_ATTR {
    __builtin_prefetch(fetched + (tile.rows_ahead + i) * tile.c_stride + j * kPanelWidth);
  });

  std::array<const float*, kRows> rows;
  DOPPIO_UNROLL
  for (int64_t i = 0; i < kRows; ++i) rows[i] = tile.rows[i];
  const float* b = tile.b;
  const char* prefetch = tile.prefetch;
  const int64_t panel_stride = tile.panel_stride;
  for (const int64_t segment : tile.segments) {
    int64_t at = segment + tile.start * tile.step;
    for (const float* const end = b + tile.length * kPanelWidth; b != end;
         b += kPanelWidth, at += tile.step) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += tile.prefetch_step;
      update([&](Vec<float> sum, int64_t i, FullLanes<float> lanes) HWY_ATTR {
        const float* panel = b + lanes.index / kPanelWidth * panel_stride;
        return MulAdd(Splat(rows[i][at]), LoadU(Tag<float>(), panel + lanes.index % kPanelWidth),
                      sum);
      });
    }
  }

  // As in ApplyEpilogue, but with each choice made once for the whole tile.
  const Epilogue epilogue = tile.epilogue;
  const int64_t c_stride = tile.c_stride;
  const auto add = [&](const float* terms, int64_t stride) HWY_ATTR {
    if (terms == nullptr) return;
    update([&](Vec<float> sum, int64_t i, auto lanes)
               HWY_ATTR { return Add(sum, lanes.Load(terms + i * stride)); });
  };
  add(tile.earlier, tile.earlier_stride);
  if (epilogue.scale != nullptr) {
    update([&](Vec<float> sum, int64_t, auto lanes) HWY_ATTR {
      return MulAdd(sum, lanes.Load(epilogue.scale), lanes.Load(epilogue.shift));
    });
  } else {
    add(epilogue.shift, 0);
  }
  add(epilogue.residual, c_stride);
  const Clamp clamp = epilogue.clamp;
  if (clamp.has_low())
    update([=](Vec<float> sum, int64_t, auto) HWY_ATTR { return AtLeast(sum, clamp.low); });
  if (clamp.has_high())
    update([=](Vec<float> sum, int64_t, auto) HWY_ATTR { return AtMost(sum, clamp.high); });
  ForEachSum<kRows, kVectors>([&, c = tile.c](int64_t i, int64_t j, auto lanes)
                                  HWY_ATTR { lanes.Store(sums[i][j], c + i * c_stride); });
}

using TileFunction = void (*)(const Tile&);

template <int64_t kRows, int64_t kPanels>
constexpr TileFunction TileFunctionOrNull() {
  if constexpr (kPanels <= TilePanels(kRows)) return &MultiplyTile<kRows, kPanels>;
  return nullptr;
}
template <size_t... kIndex>
constexpr auto TileFunctions(std::index_sequence<kIndex...>) {
  return std::array{
      TileFunctionOrNull<kIndex / kMaxTilePanels + 1, kIndex % kMaxTilePanels + 1>()...};
}
constexpr auto kTileFunctions = TileFunctions(std::make_index_sequence<kMr * kMaxTilePanels>());

// Cuts `count` into the fewest parts of at most `most`, as even as they can be.
struct EvenParts {
  EvenParts(int64_t count, int64_t most)
      : parts(internal::CeilDiv(count, most)), size(count / parts), larger(count % parts) {}

  int64_t Start(int64_t part) const { return part * size + std::min(part, larger); }
  int64_t Size(int64_t part) const { return size + (part < larger ? 1 : 0); }

  int64_t parts;
  int64_t size;
  int64_t larger;  // How many parts have one more.
};

// Multiplies up to kBlockRows rows of A.
class Block {
 public:
  Block(const PackedGemmArgs& product, int64_t first_row, int64_t rows)
      : product_(product),
        first_row_(first_row),
        rows_(rows),
        width_(TilePanels(product.rows) * kPanelWidth),
        // Each tile prefetches for one panel, so there should be no fewer.
        tiles_(rows,
               rows > 3 * kNrPanels ? std::min(kMr, internal::CeilDiv(rows, kNrPanels)) : kMr),
        groups_(std::ssize(product.a.segments),
                std::max<int64_t>(kKc / product.a.segment_length, 1)),
        cuts_(product.a.segment_length, kKc) {
    for (int64_t i = 0; i < rows; ++i) starts_[i] = RowOf(product.a, first_row + i);
  }

  // Computes the columns of one tile. `next` is the part of B that the next call will read.
  void MultiplyColumns(int64_t column, int64_t panels, const float* next) {
    const GemmLhs& a = product_.a;
    const int64_t offset = first_row_ * product_.c_stride + column;
    const int64_t columns = std::min(panels * kPanelWidth, product_.columns - column);
    const Epilogue epilogue = product_.epilogue.From(column, offset);
    Tile tile = {.step = a.step,
                 .b = product_.b.as<float>() + column * a.depth(),
                 .panel_stride = a.depth() * kPanelWidth,
                 .earlier_stride = width_,
                 .c = sums_,
                 .c_stride = width_,
                 .rows_ahead = a.depth() < kShallowDepth ? 2 * kMr : 0};
    for (int64_t group = 0, slices = 0; group < groups_.parts; ++group) {
      tile.segments = a.segments.subspan(groups_.Start(group), groups_.Size(group));
      for (int64_t cut = 0; cut < cuts_.parts; ++cut) {
        tile.start = cuts_.Start(cut);
        tile.length = cuts_.Size(cut);
        const bool last = group + 1 == groups_.parts && cut + 1 == cuts_.parts;
        if (slices > 0 && slices % kBlocksPerSum == 0) {
          MoveSumsToTotals(slices == kBlocksPerSum, panels);
          tile.earlier = nullptr;
        }
        if (last && slices >= kBlocksPerSum) {
          if (tile.earlier != nullptr) MoveSumsToTotals(false, panels);
          tile.earlier = totals_;
        }
        ++slices;
        if (last && columns == panels * kPanelWidth) {
          tile.c = product_.c + offset;
          tile.c_stride = product_.c_stride;
          tile.epilogue = epilogue;
        }
        const float* end = tile.b + groups_.Size(group) * tile.length * kPanelWidth;
        MultiplySlice(tile, panels, last ? next : end);
        tile.b = end;
        tile.earlier = sums_;
      }
    }
    if (columns < panels * kPanelWidth) StorePartialTiles(columns, epilogue, product_.c + offset);
  }

 private:
  // Between them the tiles prefetch the next slice, at an even pace.
  void MultiplySlice(const Tile& whole, int64_t panels, const float* next) const {
    const int64_t rounds = std::max<int64_t>(tiles_.parts / panels, 1);
    Tile tile = whole;
    tile.prefetch_step = internal::CeilDiv(kPanelWidth * sizeof(float), rounds);
    const int64_t round_bytes = tile.prefetch_step * std::ssize(tile.segments) * tile.length;
    const char* round = reinterpret_cast<const char*>(next);
    for (int64_t t = 0, panel = 0; t < tiles_.parts; ++t) {
      const int64_t row = tiles_.Start(t);
      tile.rows = &starts_[row];
      tile.prefetch = round + panel * tile.panel_stride * sizeof(float);
      if (whole.earlier != nullptr) tile.earlier = whole.earlier + row * width_;
      tile.c = whole.c + row * tile.c_stride;
      tile.epilogue = whole.epilogue.From(0, row * tile.c_stride);
      kTileFunctions[(tiles_.Size(t) - 1) * kMaxTilePanels + panels - 1](tile);
      if (++panel < panels) continue;
      panel = 0;
      round += round_bytes;
    }
  }

  // A very deep product has a third level of sums.
  HWY_FLATTEN void MoveSumsToTotals(bool first, int64_t panels) {
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t column = 0; column < panels * kPanelWidth; column += kLanes<float>) {
        const FullLanes<float> lanes = {row * width_ + column};
        lanes.Store(first ? lanes.Load(sums_) : Add(lanes.Load(sums_), lanes.Load(totals_)),
                    totals_);
      }
    }
  }

  HWY_FLATTEN void StorePartialTiles(int64_t columns, const Epilogue epilogue, float* c) const {
    for (int64_t row = 0, offset = 0; row < rows_; ++row, offset += product_.c_stride)
      ApplyEpilogueToRow(sums_ + row * width_, columns, epilogue.From(0, offset), c + offset);
  }

  const PackedGemmArgs& product_;
  int64_t first_row_;
  int64_t rows_;
  int64_t width_;  // Of a tile, and so of a row of sums.
  EvenParts tiles_;
  // A slice is a group of short segments, or a cut of a long one.
  EvenParts groups_;
  EvenParts cuts_;
  const float* starts_[kBlockRows];
  HWY_ALIGN_MAX float sums_[kBlockRows * kNr];
  HWY_ALIGN_MAX float totals_[kBlockRows * kNr];
};

void MultiplyPacked(const PackedGemmArgs& product) {
  const EvenParts blocks(product.rows, kBlockRows);
  const EvenParts tiles(PanelsOf(product.columns), TilePanels(product.rows));
  for (int64_t i = 0; i < blocks.parts; ++i) {
    Block block(product, blocks.Start(i), blocks.Size(i));
    for (int64_t j = 0; j < tiles.parts; ++j) {
      const bool starts_over = j + 1 == tiles.parts && i + 1 < blocks.parts;
      const int64_t next = starts_over ? 0 : tiles.Start(j + 1) * kPanelWidth * product.a.depth();
      block.MultiplyColumns(tiles.Start(j) * kPanelWidth, tiles.Size(j),
                            product.b.as<float>() + next);
    }
  }
}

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
          .gemm = &MultiplyPacked,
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
