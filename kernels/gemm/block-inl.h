// Cuts a product with a packed B into blocks of rows, slices of the depth and tiles.
//
// `Slices` is all that depends on the element types. It has:
//   A and B   the types of the elements.
//   kKr       how many rows of B are interleaved. It divides the length of A's segments.
//   kDepth    the longest slice.
//   Prepare(Tile& slice, rows, panels)   returns the micro-kernels, and may move the slice's B.
#if defined(DOPPIO_GEMM_BLOCK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DOPPIO_GEMM_BLOCK_INL_H_
#undef DOPPIO_GEMM_BLOCK_INL_H_
#else
#define DOPPIO_GEMM_BLOCK_INL_H_
#endif

#include "doppio/kernels/gemm/tile-inl.h"
#include "doppio/kernels/layout/even_parts.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// A tile with fewer terms than this would finish before its own rows of C arrive.
constexpr int64_t kShallowDepth = 128;

// Multiplies up to kBlockRows rows of A.
template <class Slices>
class GemmBlock {
  using A = typename Slices::A;
  using B = typename Slices::B;

 public:
  GemmBlock(const PackedGemmArgs& product, int64_t first_row, int64_t rows)
      : product_(product),
        first_row_(first_row),
        rows_(rows),
        width_(TilePanels(product.rows) * kPanelWidth),
        // Each tile prefetches for one panel, so there should be no fewer.
        tiles_(rows,
               rows > 3 * kNrPanels ? std::min(kMr, internal::CeilDiv(rows, kNrPanels)) : kMr),
        groups_(std::ssize(product.a.segments),
                std::max<int64_t>(Slices::kDepth / product.a.segment_length, 1)),
        cuts_(product.a.segment_length / Slices::kKr, Slices::kDepth / Slices::kKr) {
    for (int64_t i = 0; i < rows; ++i)
      starts_[i] = product.a.first.as<A>() + product.a.RowOffset(first_row + i);
  }

  // Computes the columns of one tile. `next` is the part of B that the next call will read.
  void MultiplyColumns(int64_t column, int64_t panels, const B* next) {
    const GemmLhs& a = product_.a;
    const int64_t offset = first_row_ * product_.c_stride + column;
    const int64_t columns = std::min(panels * kPanelWidth, product_.columns - column);
    const Epilogue epilogue = product_.epilogue.From(column, offset);
    Tile tile = {.step = a.step,
                 .b = product_.b.as<B>() + column * a.depth(),
                 .panel_stride = a.depth() * kPanelWidth,
                 .earlier_stride = width_,
                 .c = sums_,
                 .c_stride = width_,
                 .rows_ahead = a.depth() < kShallowDepth ? 2 * kMr : 0};
    for (int64_t group = 0, slices = 0; group < groups_.parts; ++group) {
      tile.segments = a.segments.subspan(groups_.Start(group), groups_.Size(group));
      for (int64_t cut = 0; cut < cuts_.parts; ++cut) {
        tile.start = cuts_.Start(cut) * Slices::kKr;
        tile.length = cuts_.Size(cut) * Slices::kKr;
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
        const B* end =
            static_cast<const B*>(tile.b) + groups_.Size(group) * tile.length * kPanelWidth;
        MultiplySlice(tile, panels, last ? next : end);
        tile.b = end;
        tile.earlier = sums_;
      }
    }
    if (columns < panels * kPanelWidth) StorePartialTiles(columns, epilogue, product_.c + offset);
  }

 private:
  // Between them the tiles prefetch the next slice, at an even pace.
  void MultiplySlice(const Tile& whole, int64_t panels, const B* next) {
    const int64_t rounds = std::max<int64_t>(tiles_.parts / panels, 1);
    Tile tile = whole;
    const TileKernels& kernels = slices_.Prepare(tile, rows_, panels);
    tile.prefetch_step = internal::CeilDiv(kernels.kr * kPanelWidth * sizeof(B), rounds);
    const int64_t round_bytes =
        tile.prefetch_step * std::ssize(tile.segments) * tile.length / kernels.kr;
    const char* round = reinterpret_cast<const char*>(next);
    for (int64_t t = 0, panel = 0; t < tiles_.parts; ++t) {
      const int64_t row = tiles_.Start(t);
      tile.rows = &starts_[row];
      tile.prefetch = round + panel * whole.panel_stride * sizeof(B);
      if (whole.earlier != nullptr) tile.earlier = whole.earlier + row * width_;
      tile.c = whole.c + row * tile.c_stride;
      tile.epilogue = whole.epilogue.From(0, row * tile.c_stride);
      kernels.For(tiles_.Size(t), panels)(tile);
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
  const void* starts_[kBlockRows];
  HWY_ALIGN_MAX float sums_[kBlockRows * kNr];
  HWY_ALIGN_MAX float totals_[kBlockRows * kNr];
  Slices slices_;
};

template <class Slices>
void MultiplyPacked(const PackedGemmArgs& product) {
  const EvenParts blocks(product.rows, kBlockRows);
  const EvenParts tiles(PanelsOf(product.columns), TilePanels(product.rows));
  for (int64_t i = 0; i < blocks.parts; ++i) {
    GemmBlock<Slices> block(product, blocks.Start(i), blocks.Size(i));
    for (int64_t j = 0; j < tiles.parts; ++j) {
      const bool starts_over = j + 1 == tiles.parts && i + 1 < blocks.parts;
      const int64_t next = starts_over ? 0 : tiles.Start(j + 1) * kPanelWidth * product.a.depth();
      block.MultiplyColumns(tiles.Start(j) * kPanelWidth, tiles.Size(j),
                            product.b.as<typename Slices::B>() + next);
    }
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
