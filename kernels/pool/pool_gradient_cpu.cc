// Each element of dX gathers from the windows that contain it. So it is written once, and threads
// can take separate rows even though windows overlap.
#include "doppio/kernels/pool/sliding.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/pool/pool_gradient_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

template <bool kMax>
class GatherPoolGradient {
 public:
  explicit GatherPoolGradient(const SlidingRows& rows) : rows_(rows) {
    if (rows.inner > 1) return;
    const std::vector<Interval>& windows_of = rows.width.windows_of;
    for (size_t w = 0; w < windows_of.size(); ++w) {
      const int64_t base = windows_of[w - w % kLanes<float>].begin;
      lane_of_.push_back(static_cast<int32_t>(windows_of[w].begin - base));
      count_of_.push_back(static_cast<int32_t>(windows_of[w].size()));
      max_windows_ = std::max(max_windows_, count_of_.back());
    }
    lane_of_.resize(lane_of_.size() + kLanes<float>);
    count_of_.resize(count_of_.size() + kLanes<float>);
  }

  void operator()(const Buffers& io) const {
    const Tensors t = {io.in<float>(0), io.in<float>(1), io.in<float>(2), io.out<float>(0)};
    if (kMax && rows_.inner == 1 && rows_.depth.kernel == 1 && IsPartition(rows_.depth) &&
        IsPartition(rows_.height) && IsPartition(rows_.width)) {
      return ParallelForDynamic(rows_.RowCount(&Extent::out), rows_.height.kernel * rows_.width.in,
                                [&](Share share) HWY_ATTR { RunPartitioned(share, t); });
    }
    ParallelForDynamic(rows_.RowCount(&Extent::in), rows_.RowLength(&Extent::in),
                       [&](Share share) HWY_ATTR { Run(share, t); });
  }

 private:
  struct Tensors {
    const float* x;
    const float* y;
    const float* dy;
    float* dx;
  };

  static bool IsPartition(const Extent& e) {
    return e.kernel == e.stride && e.pad_begin == 0 && e.in == e.out * e.kernel;
  }

  // Every element is in exactly one window, so one row of Y and dY serves a band of rows of dX.
  HWY_FLATTEN void RunPartitioned(Share share, const Tensors t) const {
    const int64_t in = rows_.width.in;
    const int64_t out = rows_.width.out;
    const int64_t band = rows_.height.kernel;
    const Interval* windows_of = rows_.width.windows_of.data();
    for (int64_t row = share.begin; row < share.end; ++row) {
      ForEachVector<float>(0, in, [=, lane_of = lane_of_.data()](auto lanes) HWY_ATTR {
        const auto shuffle =
            hn::IndicesFromVec(Tag<float>(), FullLanes<int32_t>{lanes.index}.Load(lane_of));
        const int64_t base = windows_of[lanes.index].begin;
        const PartialLanes<float> windows = {row * out + base, std::min(kLanes<float>, out - base)};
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
        GatherColumnsInLanes(row, tensors);
      } else {
        GatherChannelsInLanes(row, tensors);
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

  // The j-th windows of adjacent columns are adjacent, so one load and a shuffle fetch them.
  void GatherColumnsInLanes(const SlidingRows::Row& row, const Tensors& t) const {
    const Tag<float> d;
    const SlidingAxis& width = rows_.width;
    ForEachVector<float>(0, width.in, [&](auto lanes) HWY_ATTR {
      const FullLanes<int32_t> columns = {lanes.index};
      const auto shuffle = hn::IndicesFromVec(d, columns.Load(lane_of_.data()));
      const Vec<int32_t> counts = columns.Load(count_of_.data());
      const int64_t base = width.windows_of[lanes.index].begin;
      const int64_t steps = std::min<int64_t>(max_windows_, width.out - base);
      const Vec<float> x = kMax ? lanes.Load(t.x) : hn::Zero(d);

      Vec<float> sum = hn::Zero(d);
      ForOutputRows(row, [&](int64_t offset, float weight) HWY_ATTR {
        for (int32_t j = 0; j < steps; ++j) {
          const PartialLanes<float> windows = {base + j,
                                               std::min(kLanes<float>, width.out - base - j)};
          Vec<float> dy = windows.Load(t.dy + offset);
          auto in_window = hn::RebindMask(d, hn::Gt(counts, Splat(j)));
          if constexpr (kMax) {
            in_window = hn::And(
                in_window, hn::Eq(x, hn::TableLookupLanes(windows.Load(t.y + offset), shuffle)));
          } else {
            dy = hn::Mul(dy, hn::Mul(windows.Load(width.weight_of.data()), Splat(weight)));
          }
          sum = hn::Add(sum, hn::IfThenElseZero(in_window, hn::TableLookupLanes(dy, shuffle)));
        }
      });
      lanes.Store(sum, t.dx);
    });
  }

  void GatherChannelsInLanes(const SlidingRows::Row& row, const Tensors& t) const {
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
  // For each column: its first window, relative to that of the first column in its vector, and the
  // number of windows that contain it. Both are padded to full vectors.
  std::vector<int32_t> lane_of_;
  std::vector<int32_t> count_of_;
  int32_t max_windows_ = 0;
};

Kernel SlidingGradientKernel(const SlidingRows& rows) {
  return rows.max ? Kernel{"collect", GatherPoolGradient<true>(rows)}
                  : Kernel{"collect", GatherPoolGradient<false>(rows)};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SlidingGradientKernel);

Kernel PreparePoolGradient(const Pooling& pooling, const CpuDevice&) {
  return HWY_DYNAMIC_DISPATCH(SlidingGradientKernel)(SlidingRows(pooling));
}

}  // namespace doppio::ops
#endif
