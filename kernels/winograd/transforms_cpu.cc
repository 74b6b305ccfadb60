#include "doppio/kernels/winograd/matrices.h"
#include "doppio/kernels/winograd/transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/winograd/transforms_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/gemm/epilogue-inl.h"
#include "doppio/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <size_t kSize>
using Line = std::array<Vec<float>, kSize>;

// The sum of weight(k) * term(k) for k = first, first + step, ... The weights are constants once
// this is unrolled, so zeros and ones cost nothing.
template <int kCount, class Weight, class Term>
HWY_INLINE Vec<float> Combination(int first, int step, const Weight& weight, const Term& term) {
  Vec<float> sum = Splat(0.0F);
  bool empty = true;
  DOPPIO_UNROLL
  for (int k = 0; k < kCount; ++k) {
    if (k < first || (k - first) % step != 0 || weight(k) == 0) continue;
    if (weight(k) == 1) {
      sum = empty ? term(k) : Add(sum, term(k));
    } else {
      sum = empty ? Mul(Splat(weight(k)), term(k)) : MulAdd(Splat(weight(k)), term(k), sum);
    }
    empty = false;
  }
  return sum;
}

// The rows of two opposite points differ only in the sign of their odd terms.
template <auto kMatrix>
struct Times {
  static constexpr int kOut = kMatrix.size();
  static constexpr int kIn = kMatrix[0].size();

  static HWY_INLINE Vec<float> Part(const Line<kIn>& in, int row, int first, int step) {
    return Combination<kIn>(
        first, step, [=](int k) { return kMatrix[row][k]; }, [&](int k) HWY_ATTR { return in[k]; });
  }

  static HWY_INLINE Line<kOut> Apply(const Line<kIn>& in) {
    Line<kOut> out;
    out[0] = Part(in, 0, 0, 1);
    out[kOut - 1] = Part(in, kOut - 1, 0, 1);
    DOPPIO_UNROLL
    for (int row = 1; row < kOut - 1; row += 2) {
      const Vec<float> even = Part(in, row, 0, 2);
      const Vec<float> odd = Part(in, row, 1, 2);
      out[row] = Add(even, odd);
      out[row + 1] = Sub(even, odd);
    }
    return out;
  }
};

// Even results take the sum of two opposite points' values, and odd ones the difference.
template <auto kMatrix>
struct TransposeTimes {
  static constexpr int kIn = kMatrix.size();
  static constexpr int kOut = kMatrix[0].size();

  static HWY_INLINE Line<kOut> Apply(const Line<kIn>& in) {
    Line<kOut> out;
    DOPPIO_UNROLL
    for (int k = 0; k < kOut; ++k) {
      out[k] = Combination<kIn - 1>(
          1, 2, [=](int row) { return kMatrix[row][k]; },
          [&](int row) HWY_ATTR {
            return k % 2 == 0 ? Add(in[row], in[row + 1]) : Sub(in[row], in[row + 1]);
          });
    }
    out[0] = Add(out[0], in[0]);
    out[kOut - 1] = Add(out[kOut - 1], in[kIn - 1]);
    return out;
  }
};

template <class T>
struct LineView {
  T* first;
  int64_t stride;
  bool lacks_last;
};

template <class Map>
HWY_INLINE void MapLine(LineView<const float> from, LineView<float> to) {
  Line<Map::kIn> in;
  DOPPIO_UNROLL
  for (int i = 0; i < Map::kIn; ++i) {
    in[i] = i == Map::kIn - 1 && from.lacks_last
                ? Splat(0.0F)
                : LoadU(Tag<float>(), from.first + i * from.stride);
  }
  const Line<Map::kOut> out = Map::Apply(in);
  DOPPIO_UNROLL
  for (int i = 0; i < Map::kOut; ++i) {
    if (i < Map::kOut - 1 || !to.lacks_last) StoreU(out[i], Tag<float>(), to.first + i * to.stride);
  }
}

// The views are copies, so that the compiler knows that the stores do not change them.
template <class Map>
HWY_INLINE void MapSquare(const TileView<const float> from, const TileView<float> to) {
  HWY_ALIGN_MAX float panels[Map::kOut * Map::kIn * kPanelWidth];
  const TileView<float> halfway = {panels, Map::kIn * kPanelWidth, kPanelWidth};
  for (int64_t column = 0; column < from.missing.ColumnsOf(Map::kIn); ++column) {
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes<float>) {
      MapLine<Map>({from.At(0, column) + lane, from.row_stride, from.missing.row},
                   {halfway.At(0, column) + lane, halfway.row_stride, false});
    }
  }
  for (int64_t row = 0; row < to.missing.RowsOf(Map::kOut); ++row) {
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes<float>) {
      MapLine<Map>({halfway.At(row, 0) + lane, halfway.column_stride, from.missing.column},
                   {to.At(row, 0) + lane, to.column_stride, to.missing.column});
    }
  }
}

template <class Map>
HWY_FLATTEN void MapTile(const TileView<const float>& from, const TileView<float>& to) {
  if (from.missing.row || from.missing.column) {
    return MapSquare<Map>({from.first, from.row_stride, from.column_stride, from.missing},
                          {to.first, to.row_stride, to.column_stride, to.missing});
  }
  // Whole squares get code without branches.
  MapSquare<Map>({from.first, from.row_stride, from.column_stride},
                 {to.first, to.row_stride, to.column_stride});
}

// The part of a patch that lies inside the image.
struct Overlap {
  HWY_INLINE Overlap(const ImageLayout& layout, const Patch& patch)
      : rows(Inside(patch.top, patch.rows, layout.down, layout.height)),
        columns(Inside(patch.left, patch.columns, layout.across, layout.width)),
        channels(std::min(kPanelWidth, layout.channels - patch.channel)),
        row_stride(layout.down * layout.width * layout.pixel_stride),
        column_stride(layout.across * layout.pixel_stride),
        first(layout.Offset(patch.image, patch.top, patch.left) +
              patch.channel * layout.channel_stride),
        whole(rows.size() == patch.rows && columns.size() == patch.columns &&
              channels == kPanelWidth) {
    if (columns.size() == 0) rows = {};
  }

  // Calls `visit(offset in the image, offset in the buffer)` on the first pixel of each row.
  template <class Visit>
  HWY_INLINE void ForEachRow(const Patch& patch, const Visit& visit) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      visit(first + row * row_stride + columns.begin * column_stride,
            (row * patch.columns + columns.begin) * kPanelWidth);
    }
  }

  // Calls `visit(lanes, the same offsets)` on each vector of each pixel.
  template <class Visit>
  HWY_INLINE void ForEachLanes(const Patch& patch, const Visit& visit) const {
    ForEachVector<float>(0, channels, [&](auto lanes) HWY_ATTR {
      ForEachRow(patch, [&](int64_t in_image, int64_t in_buffer) HWY_ATTR {
        for (int64_t i = 0; i < columns.size(); ++i)
          visit(lanes, in_image + i * column_stride, in_buffer + i * kPanelWidth);
      });
    });
  }

  // Calls `visit(the same offsets)` on each element.
  template <class Visit>
  HWY_INLINE void ForEachElement(const Patch& patch, int64_t channel_stride,
                                 const Visit& visit) const {
    ForEachRow(patch, [&](int64_t in_image, int64_t in_buffer) HWY_ATTR {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < columns.size(); ++i)
          visit(in_image + c * channel_stride + i * column_stride, in_buffer + i * kPanelWidth + c);
      }
    });
  }

  // In NCHW the next channels come in runs too short and too many for the hardware prefetcher.
  HWY_INLINE void PrefetchNextPanel(const float* row, int64_t plane) const {
    if (columns.size() > kShortRow) return;
    for (int64_t c = kPanelWidth; c < 2 * kPanelWidth; ++c) {
      for (int64_t i = 0; i < columns.size() * column_stride; i += kPanelWidth)
        __builtin_prefetch(row + c * plane + i, 0, 2);
    }
  }

  Interval rows;
  Interval columns;
  int64_t channels;
  int64_t row_stride;
  int64_t column_stride;
  int64_t first;
  bool whole;
};

HWY_FLATTEN TileView<const float> ReadPatch(const ImageLayout& layout, const float* data,
                                            const Patch& given, float* buffer) {
  const Patch patch = given;
  const Overlap overlap(layout, patch);
  const int64_t plane = layout.channel_stride;
  if (overlap.whole && plane == 1)
    return {data + overlap.first, overlap.row_stride, overlap.column_stride};
  if (!overlap.whole) {
    for (int64_t i = 0; i < patch.rows * patch.columns * kPanelWidth; i += kLanes<float>)
      FullLanes<float>{i}.Store(Splat(0.0F), buffer);
  }
  if (plane == 1) {
    overlap.ForEachLanes(patch, [=](auto lanes, int64_t from, int64_t to) HWY_ATTR {
      FullLanes<float>{lanes.index}.Store(lanes.Load(data + from), buffer + to);
    });
  } else if (overlap.column_stride == 1) {
    overlap.ForEachRow(patch, [&](int64_t from, int64_t to) HWY_ATTR {
      overlap.PrefetchNextPanel(data + from, plane);
      Transpose(data + from, plane, overlap.channels, overlap.columns.size(), buffer + to,
                kPanelWidth);
    });
  } else {
    overlap.ForEachElement(patch, plane,
                           [=](int64_t from, int64_t to) { buffer[to] = data[from]; });
  }
  return {buffer, patch.columns * kPanelWidth, kPanelWidth};
}

HWY_FLATTEN void WritePatch(const ImageLayout& layout, float* buffer, const Patch& given,
                            const Epilogue& whole, float* data) {
  const Patch patch = given;
  const Overlap overlap(layout, patch);
  const int64_t plane = layout.channel_stride;
  const Epilogue epilogue = whole.From(patch.channel, 0);
  if (plane == 1) {
    return overlap.ForEachLanes(patch, [=](auto lanes, int64_t to, int64_t from) HWY_ATTR {
      lanes.Store(ApplyEpilogue(lanes.Load(buffer + from), epilogue, lanes, to), data + to);
    });
  }
  if (epilogue.shift != nullptr || epilogue.clamp) {
    overlap.ForEachLanes(patch, [=](auto lanes, int64_t to, int64_t from) HWY_ATTR {
      lanes.Store(ApplyEpilogue(lanes.Load(buffer + from), epilogue, lanes, to), buffer + from);
    });
  }
  if (overlap.column_stride == 1) {
    overlap.ForEachRow(patch, [&](int64_t to, int64_t from) HWY_ATTR {
      overlap.PrefetchNextPanel(data + to, plane);
      Transpose(buffer + from, kPanelWidth, overlap.columns.size(), overlap.channels, data + to,
                plane);
    });
  } else {
    overlap.ForEachElement(patch, plane,
                           [=](int64_t to, int64_t from) { data[to] = buffer[from]; });
  }
}

template <int kPoints, int kSide>
TransformPair PairFor() {
  constexpr auto kMatrix = winograd::Evaluation<kPoints, kSide>();
  return {&MapTile<Times<kMatrix>>, &MapTile<TransposeTimes<kMatrix>>};
}

template <int kPoints, int kKernel = 2>
Transforms TransformsFor(int64_t kernel) {
  if constexpr (kKernel < std::min(kPoints - 1, 5)) {
    if (kernel > kKernel) return TransformsFor<kPoints, kKernel + 1>(kernel);
  }
  return {&MapTile<Times<winograd::Interpolation<kPoints>()>>, PairFor<kPoints, kKernel>(),
          PairFor<kPoints, kPoints - kKernel + 1>(), &ReadPatch, &WritePatch};
}

Transforms GetTransforms(int64_t points, int64_t kernel) {
  if (points == 8) return TransformsFor<8>(kernel);
  return points == 6 ? TransformsFor<6>(kernel) : TransformsFor<4>(kernel);
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetTransforms);

Transforms ChooseTransforms(int64_t points, int64_t kernel) {
  return HWY_DYNAMIC_DISPATCH(GetTransforms)(points, kernel);
}

}  // namespace doppio::ops
#endif
