// Each element of dX collects from the windows that hold it. So it is written once, and rows can
// be shared out among threads even though windows overlap.
#include "doppio/operators/pool/sliding.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/pool/pool_gradient_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <bool kMax>
class Collector {
 public:
  explicit Collector(const SlidingRows& rows) : rows_(rows) {
    if (rows.inner > 1) return;
    const std::vector<Interval>& windows_of = rows.width.windows_of;
    for (size_t w = 0; w < windows_of.size(); ++w) {
      const int64_t base = windows_of[w - w % kLanes<float>].begin;
      lane_of_.push_back(static_cast<int32_t>(windows_of[w].begin - base));
      count_of_.push_back(static_cast<int32_t>(windows_of[w].size()));
      most_windows_ = std::max(most_windows_, count_of_.back());
    }
    lane_of_.resize(lane_of_.size() + kLanes<float>);
    count_of_.resize(count_of_.size() + kLanes<float>);
  }

  void operator()(const Buffers& io) const {
    if (kMax && rows_.inner == 1 && rows_.depth.kernel == 1 && Tiles(rows_.depth) &&
        Tiles(rows_.height) && Tiles(rows_.width)) {
      return ParallelForDynamic(
          rows_.RowCount(&Extent::out), rows_.height.kernel * rows_.width.in,
          [&](Share share) HWY_ATTR {
            RunTiled(share, {io.in<float>(0), io.in<float>(1), io.in<float>(2), io.out<float>(0)});
          });
    }
    ParallelForDynamic(
        rows_.RowCount(&Extent::in), rows_.RowLength(&Extent::in), [&](Share share) HWY_ATTR {
          Run(share, {io.in<float>(0), io.in<float>(1), io.in<float>(2), io.out<float>(0)});
        });
  }

 private:
  struct Tensors {
    const float* x;
    const float* y;
    const float* dy;
    float* dx;
  };

  static bool Tiles(const Extent& e) {
    return e.kernel == e.stride && e.pad_begin == 0 && e.in == e.out * e.kernel;
  }

  // Every element is in exactly one window, so a row of the result serves a band of whole rows.
  HWY_FLATTEN void RunTiled(Share share, const Tensors t) const {
    const int64_t in = rows_.width.in;
    const int64_t out = rows_.width.out;
    const int64_t band = rows_.height.kernel;
    const Interval* windows_of = rows_.width.windows_of.data();
    for (int64_t row = share.begin; row < share.end; ++row) {
      ForEachVector<float>(0, in, [=, lane_of = lane_of_.data()](auto lanes) HWY_ATTR {
        const auto shuffle =
            hn::IndicesFromVec(Tag<float>(), Whole<int32_t>{lanes.index}.Load(lane_of));
        const int64_t base = windows_of[lanes.index].begin;
        const Partial<float> windows = {row * out + base, std::min(kLanes<float>, out - base)};
        const Vec<float> y = hn::TableLookupLanes(windows.Load(t.y), shuffle);
        const Vec<float> dy = hn::TableLookupLanes(windows.Load(t.dy), shuffle);
        for (int64_t at = row * band * in; at < (row + 1) * band * in; at += in)
          lanes.Store(hn::IfThenElseZero(hn::Eq(lanes.Load(t.x + at), y), dy), t.dx + at);
      });
    }
  }

  HWY_FLATTEN void Run(Share share, const Tensors all) const {
    SlidingRows::Row row(rows_, &Extent::in, share.begin);
    for (int64_t index = share.begin; index < share.end; ++index, row.Advance()) {
      const int64_t start = index * rows_.RowLength(&Extent::in);
      const Tensors tensors = {all.x + start, all.y, all.dy, all.dx + start};
      if (rows_.inner == 1) {
        CollectColumnsInLanes(row, tensors);
      } else {
        CollectChannelsInLanes(row, tensors);
      }
    }
  }

  // Calls `visit(offset, weight)` for each output row whose windows reach this input row.
  template <class Visit>
  void ForOutputRows(const SlidingRows::Row& row, const Visit& visit) const {
    const Interval depths = rows_.depth.windows_of[row.d];
    const Interval heights = rows_.height.windows_of[row.h];
    for (int64_t d = depths.begin; d < depths.end; ++d) {
      for (int64_t h = heights.begin; h < heights.end; ++h) {
        visit(rows_.RowOffset(&Extent::out, row.plane, d, h),
              rows_.depth.weight_of[d] * rows_.height.weight_of[h]);
      }
    }
  }

  // The j-th windows of a vector of columns are neighbours, so one load and a shuffle reach them.
  void CollectColumnsInLanes(const SlidingRows::Row& row, const Tensors& t) const {
    const Tag<float> d;
    const SlidingAxis& width = rows_.width;
    ForEachVector<float>(0, width.in, [&](auto lanes) HWY_ATTR {
      const Whole<int32_t> columns = {lanes.index};
      const auto shuffle = hn::IndicesFromVec(d, columns.Load(lane_of_.data()));
      const Vec<int32_t> counts = columns.Load(count_of_.data());
      const int64_t base = width.windows_of[lanes.index].begin;
      const int64_t steps = std::min<int64_t>(most_windows_, width.out - base);
      const Vec<float> x = kMax ? lanes.Load(t.x) : hn::Zero(d);

      Vec<float> sum = hn::Zero(d);
      ForOutputRows(row, [&](int64_t offset, float weight) HWY_ATTR {
        for (int32_t j = 0; j < steps; ++j) {
          const Partial<float> windows = {base + j, std::min(kLanes<float>, width.out - base - j)};
          Vec<float> dy = windows.Load(t.dy + offset);
          auto takes = hn::RebindMask(d, hn::Gt(counts, Splat(j)));
          if constexpr (kMax) {
            takes = hn::And(takes,
                            hn::Eq(x, hn::TableLookupLanes(windows.Load(t.y + offset), shuffle)));
          } else {
            dy = hn::Mul(dy, hn::Mul(windows.Load(width.weight_of.data()), Splat(weight)));
          }
          sum = hn::Add(sum, hn::IfThenElseZero(takes, hn::TableLookupLanes(dy, shuffle)));
        }
      });
      lanes.Store(sum, t.dx);
    });
  }

  void CollectChannelsInLanes(const SlidingRows::Row& row, const Tensors& t) const {
    const int64_t channels = rows_.inner;
    for (int64_t column = 0; column < rows_.width.in; ++column) {
      const Interval windows = rows_.width.windows_of[column];
      ForEachVector<float>(0, channels, [&](auto lanes) HWY_ATTR {
        const Vec<float> x = kMax ? lanes.Load(t.x + column * channels) : Splat(0.0F);
        Vec<float> sum = Splat(0.0F);
        ForOutputRows(row, [&](int64_t offset, float weight) HWY_ATTR {
          for (int64_t w = windows.begin; w < windows.end; ++w) {
            const int64_t at = offset + w * channels;
            const Vec<float> dy = lanes.Load(t.dy + at);
            if constexpr (kMax) {
              sum = hn::Add(sum, hn::IfThenElseZero(hn::Eq(x, lanes.Load(t.y + at)), dy));
            } else {
              sum = hn::MulAdd(dy, Splat(weight * rows_.width.weight_of[w]), sum);
            }
          }
        });
        lanes.Store(sum, t.dx + column * channels);
      });
    }
  }

  SlidingRows rows_;
  // For each column: its first window, counted from that of its vector's first column, and how
  // many windows hold it. Both are padded to whole vectors.
  std::vector<int32_t> lane_of_;
  std::vector<int32_t> count_of_;
  int32_t most_windows_ = 0;
};

Kernel SlidingGradientKernel(const SlidingRows& rows) {
  return rows.max ? Kernel{"collect", Collector<true>(rows)}
                  : Kernel{"collect", Collector<false>(rows)};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SlidingGradientKernel);

Kernel PrepareSlidingGradient(const Pooling& pooling, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(SlidingGradientKernel)(SlidingRows(pooling));
}

}  // namespace doppio::ops
#endif
