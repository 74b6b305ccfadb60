// A tile of C stays in registers while its rows of A meet a panel of B, which is a few strips.
#include <utility>

#include "doppio/operators/strips/strips.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/strips/multiply_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/strips/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// 24 sums where there are 32 registers, and otherwise 12.
constexpr int64_t kPanelStrips = kVectorsPerStrip == 1 ? 4 : 1;
constexpr int64_t kTileRows = std::clamp<int64_t>(12 / kVectorsPerStrip, 1, 6);
constexpr int64_t kPanelColumns = kPanelStrips * kStrip;
// A block's rows pass over a piece of a panel while that is in a cache. Summing the pieces apart
// also keeps a long sum accurate.
constexpr int64_t kPieceDepth = 256;

struct Tile {
  const float* const* rows;
  int64_t step;
  std::span<const int64_t> segments;
  int64_t start;  // Within each segment.
  int64_t length;
  const float* b;
  int64_t strip_stride;
  // Moves on by `upcoming_step` bytes for each row of B.
  const char* upcoming;
  int64_t upcoming_step;
  // The sums of the earlier pieces, kPanelColumns apart, or null.
  const float* earlier;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
  // Which rows of C to prefetch. A shallow tile is over before its own would come.
  int64_t rows_ahead;
};

template <int64_t kRows, int64_t kVectors, class Body>
HWY_INLINE void ForEachSum(const Body& body) {
  DOPPIO_UNROLL
  for (int64_t i = 0; i < kRows; ++i) {
    DOPPIO_UNROLL
    for (int64_t j = 0; j < kVectors; ++j) body(i, j, Whole<float>{j * kLanes<float>});
  }
}

template <int64_t kRows, int64_t kStrips>
HWY_NOINLINE HWY_FLATTEN void MultiplyTile(const Tile& tile) {
  constexpr int64_t kVectors = kStrips * kVectorsPerStrip;
  Vec<float> sums[kRows][kVectors];
  const auto update = [&](const auto& next) HWY_ATTR {
    ForEachSum<kRows, kVectors>([&](int64_t i, int64_t j, Whole<float> lanes)
                                    HWY_ATTR { sums[i][j] = next(sums[i][j], i, lanes); });
  };
  ForEachSum<kRows, kVectors>([&](int64_t i, int64_t j, auto)
                                  HWY_ATTR { sums[i][j] = Splat(0.0F); });

  const float* fetched = tile.epilogue.residual != nullptr ? tile.epilogue.residual : tile.c;
  ForEachSum<kRows, kStrips>([&](int64_t i, int64_t j, auto) HWY_ATTR {
    __builtin_prefetch(fetched + (tile.rows_ahead + i) * tile.c_stride + j * kStrip);
  });

  std::array<const float*, kRows> rows;
  DOPPIO_UNROLL
  for (int64_t i = 0; i < kRows; ++i) rows[i] = tile.rows[i];
  const float* b = tile.b;
  const char* upcoming = tile.upcoming;
  const int64_t strip_stride = tile.strip_stride;
  for (const int64_t segment : tile.segments) {
    int64_t at = segment + tile.start * tile.step;
    for (const float* const end = b + tile.length * kStrip; b != end;
         b += kStrip, at += tile.step) {
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += tile.upcoming_step;
      update([&](Vec<float> sum, int64_t i, Whole<float> lanes) HWY_ATTR {
        const float* strip = b + lanes.index / kStrip * strip_stride;
        return MulAdd(Splat(rows[i][at]), LoadU(Tag<float>(), strip + lanes.index % kStrip), sum);
      });
    }
  }

  // As in Finished, but with each choice made once for the whole tile.
  const Epilogue epilogue = tile.epilogue;
  const int64_t c_stride = tile.c_stride;
  const auto add = [&](const float* terms, int64_t stride) HWY_ATTR {
    if (terms == nullptr) return;
    update([&](Vec<float> sum, int64_t i, auto lanes)
               HWY_ATTR { return Add(sum, lanes.Load(terms + i * stride)); });
  };
  add(tile.earlier, kPanelColumns);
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

template <size_t... kIndex>
constexpr auto TileFunctions(std::index_sequence<kIndex...>) {
  return std::array{&MultiplyTile<kIndex / kPanelStrips + 1, kIndex % kPanelStrips + 1>...};
}
constexpr auto kTileFunctions = TileFunctions(std::make_index_sequence<kTileRows * kPanelStrips>());

// Cuts `count` into the fewest parts of at most `most`, as even as they can be.
struct EvenParts {
  EvenParts(int64_t count, int64_t most) {
    if (count <= most) {  // Spares small products the divisions.
      size = count;
      return;
    }
    parts = internal::CeilDiv(count, most);
    size = count / parts;
    larger = count % parts;
  }

  int64_t Start(int64_t part) const { return part * size + std::min(part, larger); }
  int64_t Size(int64_t part) const { return size + (part < larger ? 1 : 0); }

  int64_t parts = 1;
  int64_t size;
  int64_t larger = 0;
};

class Block {
 public:
  Block(const StripProduct& product, int64_t first_row, int64_t rows)
      : product_(product),
        first_row_(first_row),
        rows_(rows),
        // Each tile prefetches for one strip, so there should be no fewer.
        tiles_(rows, rows > 3 * kPanelStrips
                         ? std::min(kTileRows, internal::CeilDiv(rows, kPanelStrips))
                         : kTileRows),
        groups_(std::ssize(product.a.segments),
                std::max<int64_t>(kPieceDepth / product.a.segment_length, 1)),
        cuts_(product.a.segment_length, kPieceDepth) {
    for (int64_t i = 0; i < rows; ++i) starts_[i] = product.a.Row(first_row + i);
  }

  // `next` is where the panel after this one starts in B.
  void MultiplyPanel(int64_t column, int64_t strips, const float* next) {
    const LeftFactor& a = product_.a;
    const int64_t offset = first_row_ * product_.c_stride + column;
    const int64_t columns = std::min(strips * kStrip, product_.columns - column);
    const Epilogue epilogue = product_.epilogue.From(column, offset);
    Tile tile = {.step = a.step,
                 .b = product_.b + column * a.depth(),
                 .strip_stride = a.depth() * kStrip,
                 .c = sums_,
                 .c_stride = kPanelColumns,
                 .rows_ahead = a.depth() < kPieceDepth / 2 ? 2 * kTileRows : 0};
    for (int64_t group = 0, pieces = 0; group < groups_.parts; ++group) {
      tile.segments = a.segments.subspan(groups_.Start(group), groups_.Size(group));
      for (int64_t cut = 0; cut < cuts_.parts; ++cut) {
        tile.start = cuts_.Start(cut);
        tile.length = cuts_.Size(cut);
        const bool last = group + 1 == groups_.parts && cut + 1 == cuts_.parts;
        if (pieces > 0 && pieces % kBlocksPerSum == 0) {
          MoveSumsToTotals(pieces == kBlocksPerSum, strips);
          tile.earlier = nullptr;
        }
        if (last && pieces >= kBlocksPerSum) {
          if (tile.earlier != nullptr) MoveSumsToTotals(false, strips);
          tile.earlier = totals_;
        }
        ++pieces;
        if (last && columns == strips * kStrip) {
          tile.c = product_.c + offset;
          tile.c_stride = product_.c_stride;
          tile.epilogue = epilogue;
        }
        const float* end = tile.b + groups_.Size(group) * tile.length * kStrip;
        MultiplyPiece(tile, strips, last ? next : end);
        tile.b = end;
        tile.earlier = sums_;
      }
    }
    if (columns < strips * kStrip) FinishRaggedPanel(columns, epilogue, product_.c + offset);
  }

 private:
  // Between them the tiles prefetch the next piece, at an even pace.
  void MultiplyPiece(const Tile& whole, int64_t strips, const float* next) const {
    const int64_t rounds = std::max<int64_t>(tiles_.parts / strips, 1);
    Tile tile = whole;
    tile.upcoming_step = internal::CeilDiv(kStrip * sizeof(float), rounds);
    const int64_t round_bytes = tile.upcoming_step * std::ssize(tile.segments) * tile.length;
    const char* round = reinterpret_cast<const char*>(next);
    for (int64_t t = 0, strip = 0; t < tiles_.parts; ++t) {
      const int64_t row = tiles_.Start(t);
      tile.rows = &starts_[row];
      tile.upcoming = round + strip * tile.strip_stride * sizeof(float);
      if (whole.earlier != nullptr) tile.earlier = whole.earlier + row * kPanelColumns;
      tile.c = whole.c + row * tile.c_stride;
      tile.epilogue = whole.epilogue.From(0, row * tile.c_stride);
      kTileFunctions[(tiles_.Size(t) - 1) * kPanelStrips + strips - 1](tile);
      if (++strip < strips) continue;
      strip = 0;
      round += round_bytes;
    }
  }

  // A very deep product has a third level of sums.
  HWY_FLATTEN void MoveSumsToTotals(bool first, int64_t strips) {
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t column = 0; column < strips * kStrip; column += kLanes<float>) {
        const Whole<float> lanes = {row * kPanelColumns + column};
        lanes.Store(first ? lanes.Load(sums_) : Add(lanes.Load(sums_), lanes.Load(totals_)),
                    totals_);
      }
    }
  }

  HWY_FLATTEN void FinishRaggedPanel(int64_t columns, const Epilogue epilogue, float* c) const {
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t offset = row * product_.c_stride;
      ForEachVector<float>(0, columns, [&](auto lanes) HWY_ATTR {
        lanes.Store(Finished(lanes.Load(sums_ + row * kPanelColumns), epilogue, lanes, offset),
                    c + offset);
      });
    }
  }

  const StripProduct& product_;
  int64_t first_row_;
  int64_t rows_;
  EvenParts tiles_;
  // A piece is a group of short segments, or a cut of a long one.
  EvenParts groups_;
  EvenParts cuts_;
  const float* starts_[kBlockRows];
  HWY_ALIGN_MAX float sums_[kBlockRows * kPanelColumns];
  HWY_ALIGN_MAX float totals_[kBlockRows * kPanelColumns];
};

void MultiplyStrips(const StripProduct& product) {
  const EvenParts blocks(product.rows, kBlockRows);
  const EvenParts panels(StripsOf(product.columns), kPanelStrips);
  for (int64_t i = 0; i < blocks.parts; ++i) {
    Block block(product, blocks.Start(i), blocks.Size(i));
    for (int64_t j = 0; j < panels.parts; ++j) {
      const bool starts_over = j + 1 == panels.parts && i + 1 < blocks.parts;
      const int64_t next = starts_over ? 0 : panels.Start(j + 1) * kStrip * product.a.depth();
      block.MultiplyPanel(panels.Start(j) * kStrip, panels.Size(j), product.b + next);
    }
  }
}

MultiplyFunction GetMultiply() { return &MultiplyStrips; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetMultiply);

MultiplyFunction ChooseMultiply() { return HWY_DYNAMIC_DISPATCH(GetMultiply)(); }

}  // namespace doppio::ops
#endif
