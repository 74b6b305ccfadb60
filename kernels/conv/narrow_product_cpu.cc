#include <numeric>

#include "doppio/kernels/conv/narrow_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/conv/narrow_product_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/conv/narrow_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// With shorter vectors, the usual micro-kernel wastes little.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

using internal::CeilDiv;

// A longer float32 sum than this could miss the promised accuracy.
constexpr int64_t kMaxSteps = 512;
constexpr int64_t kMaxFold = kLanes<float> / 4;

// A strip of one vector is slow, so four are cut in half.
constexpr int64_t NextStrip(int64_t vectors_left) {
  return vectors_left == 4 ? 2 : std::min(vectors_left, kMaxVectors);
}

// Gives a packed B with kFold times the columns, and a row for each step. If a segment is no whole
// number of steps, its last step overlaps the one before.
template <int64_t kFold>
HWY_FLATTEN void FoldColumns(const float* packed, const NarrowSize& size, float* folded) {
  const Tag<int32_t> indices;
  const auto lane = Iota(indices, 0);
  const auto term = And(lane, Splat<int32_t>(kFold - 1));
  const int64_t depth = size.segments * size.length;
  const int64_t steps = CeilDiv(size.length, kFold);
  for (int64_t j = 0; j < size.columns * kFold; j += kLanes<float>) {
    const int64_t column = j / kFold;
    const int64_t source = column / kLanes<float> * kLanes<float>;
    const auto spread = IndicesFromVec(
        Tag<float>(), hn::ShiftRight<kFold / 2>(lane) + Splat<int32_t>(column - source));
    const float* from = packed + source / kPanelWidth * depth * kPanelWidth + source % kPanelWidth;
    float* to = folded + j / kPanelWidth * size.segments * steps * kPanelWidth + j % kPanelWidth;
    for (int64_t segment = 0; segment < size.segments; ++segment) {
      for (int64_t k = 0; k < size.length; k += kFold, to += kPanelWidth) {
        const int64_t first = std::min(k, size.length - kFold);
        V terms = F32(0);
        DOPPIO_UNROLL
        for (int32_t i = 0; i < kFold; ++i) {
          if (first + i < k) continue;
          const V row = LoadU(Tag<float>(), from + (first + i) * kPanelWidth);
          terms = IfThenElse(RebindMask(Tag<float>(), term == Splat(i)),
                             TableLookupLanes(row, spread), terms);
        }
        StoreU(terms, Tag<float>(), to);
      }
      from += size.length * kPanelWidth;
    }
  }
}

// An instance of MultiplyTiles.
struct StripKernel {
  void (*multiply)(const Strip&);
  int64_t fold;
  int64_t vectors;

  int64_t width() const { return vectors * kLanes<float> / fold; }
};

// Writes straight to C, for as many of the rows as make tiles. Returns their number.
int64_t MultiplyIntoC(const StripKernel& kernel, Strip strip) {
  const int64_t width = kernel.width();
  HWY_ALIGN float scales[kMaxVectors * kLanes<float>] = {};
  HWY_ALIGN float shifts[kMaxVectors * kLanes<float>] = {};
  if (const Epilogue given = strip.epilogue; given.shift != nullptr) {
    for (int64_t i = 0; i < kernel.fold * width; i += width) {
      ForEachVector<float>(0, strip.columns, [&](auto lanes) HWY_ATTR {
        lanes.Store(given.scale != nullptr ? lanes.Load(given.scale) : F32(1), scales + i);
        lanes.Store(lanes.Load(given.shift), shifts + i);
      });
    }
    strip.epilogue.scale = scales;
    strip.epilogue.shift = shifts;
  }
  const int64_t mr = TileRows(kernel.vectors) / 2;
  strip.row_offsets = strip.row_offsets.first(std::ssize(strip.row_offsets) / mr * mr);
  kernel.multiply(strip);
  return std::ssize(strip.row_offsets);
}

// For any rows, columns and depth.
HWY_FLATTEN void MultiplyThroughBuffer(const StripKernel& kernel, const Strip& whole) {
  const int64_t rows = std::ssize(whole.row_offsets);
  const int64_t width = kernel.width();
  const int64_t mr = TileRows(kernel.vectors) / 2;
  std::array<int64_t, NarrowProduct::kMaxRows> all_offsets;
  const std::span offsets = std::span(all_offsets).first(CeilDiv(rows, mr) * mr);
  std::fill(std::ranges::copy(whole.row_offsets, offsets.begin()).out, offsets.end(),
            whole.row_offsets[0]);

  HWY_ALIGN float sums[(NarrowProduct::kMaxRows * kMaxVectors + 1) * kLanes<float>];
  Strip slice = {whole.a, offsets, {}, whole.length, whole.pitch, whole.b, width, sums, width};
  // The last row is loaded as whole vectors too.
  StoreU(F32(0), Tag<float>(), sums + std::ssize(offsets) * width);
  const int64_t steps = CeilDiv(whole.length, kernel.fold);
  const int64_t together = kMaxSteps / steps;
  for (int64_t first = 0; first < std::ssize(whole.segments); first += together) {
    slice.segments =
        whole.segments.subspan(first, std::min(together, std::ssize(whole.segments) - first));
    for (int64_t j = 0; j < kernel.vectors; ++j)
      slice.b[j] = whole.b[j] + first * steps * kPanelWidth;
    kernel.multiply(slice);
    slice.epilogue.residual = sums;
  }

  // As in ApplyEpilogue, with few branches: a row may have taken only a few multiply-adds.
  const Epilogue epilogue = whole.epilogue;
  ForEachVector<float>(
      0, whole.columns, [&, c = whole.c, stride = whole.c_stride](auto lanes) HWY_ATTR {
        const V scale = epilogue.scale != nullptr ? lanes.Load(epilogue.scale) : F32(1);
        const V shift = epilogue.shift != nullptr ? lanes.Load(epilogue.shift) : F32(0);
        for (int64_t i = 0; i < rows; ++i) {
          V sum = MulAdd(LoadU(Tag<float>(), sums + i * width + lanes.index), scale, shift);
          if (epilogue.residual != nullptr) sum += lanes.Load(epilogue.residual + i * stride);
          lanes.Store(Clamped(sum, epilogue.clamp.low, epilogue.clamp.high), c + i * stride);
        }
      });
}

template <int64_t kFold, bool kSliding>
void MultiplyFolded(const PackedGemmArgs& product) {
  constexpr std::array kTiles = {&MultiplyTiles<kFold, 1>, &MultiplyTiles<kFold, 2>,
                                 &MultiplyTiles<kFold, 3>};
  const GemmLhs& a = product.a;
  const int64_t steps = std::ssize(a.segments) * CeilDiv(a.segment_length, kFold);
  const int64_t vectors = CeilDiv(product.columns * kFold, kLanes<float>);
  for (int64_t vector = 0; vector < vectors;) {
    const int64_t count = NextStrip(vectors - vector);
    const StripKernel kernel = {kTiles[count - 1], kFold, count};
    const int64_t column = vector * kLanes<float> / kFold;
    Strip strip = {.a = a.first.as<float>(),
                   .row_offsets = {a.row_offsets, a.row_offsets + product.rows},
                   .segments = a.segments,
                   .length = a.segment_length,
                   .pitch = kSliding ? a.row_stride : 0,
                   .columns = std::min(kernel.width(), product.columns - column),
                   .c = product.c + column,
                   .c_stride = product.c_stride,
                   .epilogue = product.epilogue.From(column, column)};
    for (int64_t j = 0; j < count; ++j, ++vector) {
      strip.b[j] = product.b.as<float>() + vector / kVectorsPerPanel * steps * kPanelWidth +
                   vector % kVectorsPerPanel * kLanes<float>;
    }
    const bool fits = TilesCanWrite(kernel.width(), strip.columns, strip.c_stride);
    const int64_t done = fits && steps <= kMaxSteps ? MultiplyIntoC(kernel, strip) : 0;
    if (done == product.rows) continue;
    strip.row_offsets = strip.row_offsets.subspan(done);
    strip.c += done * strip.c_stride;
    strip.epilogue = strip.epilogue.From(0, done * strip.c_stride);
    MultiplyThroughBuffer(kernel, strip);
  }
}

bool Slides(const NarrowSize& size, int64_t fold) {
  return size.sliding && size.length % fold == 0 && size.segments * size.length <= kMaxSteps * fold;
}

// The time for one row, in multiply-adds of a vector. Unfolding takes about `fold` for each sum.
double CostOfRow(const NarrowSize& size, int64_t fold) {
  constexpr double kFoldingFilters = 6;  // For one vector of B.
  const int64_t vectors = CeilDiv(size.columns * fold, kLanes<float>);
  // A lone vector needs a load for each multiply-add, unless its rows slide.
  double step = vectors > 1 ? 1 : Slides(size, fold) && CanSlide(fold, 1) ? 1.1 : 1.3;
  if (fold > 1) step += kFoldingFilters / static_cast<double>(size.rows);
  const auto steps = static_cast<double>(size.segments * CeilDiv(size.length, fold));
  return static_cast<double>(vectors) * (steps * step + static_cast<double>(fold));
}

// The cheapest with a fold of kFold or less.
template <int64_t kFold>
NarrowProduct CheapestProduct(const NarrowSize& size) {
  const int64_t vectors = CeilDiv(size.columns * kFold, kLanes<float>);
  NarrowProduct product = {
      size, vectors == 1 ? TileRows(1) : std::lcm(TileRows(2), TileRows(3)) / 2, nullptr, 0,
      Slides(size, kFold) ? &MultiplyFolded<kFold, true> : &MultiplyFolded<kFold, false>};
  if constexpr (kFold > 1) {
    for (int64_t less = 1; less < kFold; less *= 2) {
      if (size.length < kFold || CostOfRow(size, less) <= CostOfRow(size, kFold))
        return CheapestProduct<kFold / 2>(size);
    }
    product.fold = &FoldColumns<kFold>;
    product.folded_elements =
        PadToPanels(size.columns * kFold) * size.segments * CeilDiv(size.length, kFold);
  }
  return product;
}

std::optional<NarrowProduct> GetNarrowProduct(const NarrowSize& size) {
  if (size.length > kMaxSteps) return std::nullopt;
  return CheapestProduct<kMaxFold>(size);
}

#else

std::optional<NarrowProduct> GetNarrowProduct(const NarrowSize&) { return std::nullopt; }

#endif

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetNarrowProduct);

std::optional<NarrowProduct> ChooseNarrowProduct(const NarrowSize& size) {
  return HWY_DYNAMIC_DISPATCH(GetNarrowProduct)(size);
}

}  // namespace doppio::ops
#endif
