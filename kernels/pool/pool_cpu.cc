// Pooling is separable. The input rows under an output row are first reduced, element by element,
// into a line buffer. Then each window of that line is reduced.
#include "doppio/kernels/pool/sliding.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/tensor/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/pool/pool_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Every `stride`th element from `line` on. Reads at most kLanes * stride elements.
HWY_INLINE Vec<float> LoadStrided(const float* line, int64_t stride) {
  const Tag<float> d;
#if HWY_TARGET != HWY_SCALAR
  if (stride == 2) return hn::ConcatEven(d, hn::LoadU(d, line + kLanes<float>), hn::LoadU(d, line));
  if (stride > 2) {
    const auto indices = hn::Mul(hn::Iota(Tag<int32_t>(), 0), Splat(static_cast<int32_t>(stride)));
    return hn::GatherIndex(d, line, indices);
  }
#endif
  static_cast<void>(stride);
  return hn::LoadU(d, line);
}

template <class Fold>
class SeparablePool {
 public:
  explicit SeparablePool(const SlidingRows& rows)
      : rows_(rows),
        line_length_(LineLength(rows)),
        lines_(std::clamp<int64_t>(kBufferElements / line_length_, 1, 16)) {}

  size_t worker_bytes() const { return lines_ * line_length_ * sizeof(float); }

  void operator()(const Buffers& io) const {
    const int64_t cost = rows_.RowLength(&Extent::in) * rows_.height.kernel * rows_.depth.kernel;
    ParallelForDynamic(rows_.RowCount(&Extent::out), std::min(cost, internal::kElementsPerThread),
                       [&](Share share) HWY_ATTR {
                         auto* lines =
                             reinterpret_cast<float*>(io.scratch + share.worker * worker_bytes());
                         Run(share, io.in<float>(0), lines, io.out<float>(0));
                       });
  }

 private:
  static constexpr bool kAverage = std::is_same_v<Fold, SumFold<float>>;
  static constexpr int64_t kBufferElements = 4096;

  // A line has the padding on both sides, and room for full vectors past the last window.
  static int64_t LineLength(const SlidingRows& rows) {
    const Extent& w = rows.width;
    const int64_t windows = w.out + (rows.inner == 1 ? kLanes<float> : 0);
    const int64_t positions = std::max(windows * w.stride + w.kernel, w.pad_begin + w.in);
    const size_t bytes = Shape{positions, rows.inner}.elements() * sizeof(float);
    return static_cast<int64_t>(internal::AlignUp(bytes) / sizeof(float)) + 16;
  }

  // Several lines are filled before any is read, because a load across recent stores would stall.
  HWY_FLATTEN void Run(Share share, const float* x, float* lines, float* y) const {
    std::fill_n(lines, lines_ * line_length_, Fold::kIdentity);
    SlidingRows::Row filled(rows_, &Extent::out, share.begin);
    SlidingRows::Row row = filled;
    for (int64_t first = share.begin; first < share.end; first += lines_) {
      const int64_t count = std::min(lines_, share.end - first);
      for (int64_t i = 0; i < count; ++i, filled.Advance())
        FoldRows(filled, x, lines + i * line_length_);
      for (int64_t i = 0; i < count; ++i, row.Advance()) {
        const float weight = rows_.depth.weight_of[row.d] * rows_.height.weight_of[row.h];
        float* out = y + (first + i) * rows_.RowLength(&Extent::out);
        if (rows_.inner == 1) {
          FoldWindowsInLanes(lines + i * line_length_, weight, out);
        } else {
          FoldChannelsInLanes(lines + i * line_length_, weight, out);
        }
      }
    }
  }

  void FoldRows(const SlidingRows::Row& row, const float* x, float* line) const {
    const Interval depths = rows_.depth.inputs_of[row.d];
    const Interval heights = rows_.height.inputs_of[row.h];
    const int64_t length = rows_.RowLength(&Extent::in);
    const int64_t slice = rows_.height.in * length;
    const int64_t start = rows_.RowOffset(&Extent::in, row.plane, depths.begin, heights.begin);
    float* unpadded = line + rows_.width.pad_begin * rows_.inner;
    ForEachVector<float>(0, length, [&](auto lanes) HWY_ATTR {
      Vec<float> folded = Splat(Fold::kIdentity);
      for (int64_t d = 0; d < depths.size(); ++d) {
        for (int64_t h = 0; h < heights.size(); ++h) {
          folded = Fold::Combine(folded, lanes.Load(x + start + d * slice + h * length));
        }
      }
      FullLanes<float>{lanes.index}.Store(lanes.Padded(folded, Fold::kIdentity), unpadded);
    });
  }

  void FoldWindowsInLanes(const float* line, float weight, float* out) const {
    const int64_t stride = rows_.width.stride;
    const int64_t kernel = rows_.width.kernel;
    const float* weights = rows_.width.weight_of.data();
    ForEachVector<float>(0, rows_.width.out, [&](auto lanes) HWY_ATTR {
      const float* first = line + lanes.index * stride;
      Vec<float> folded = LoadStrided(first, stride);
      for (int64_t k = 1; k < kernel; ++k)
        folded = Fold::Combine(folded, LoadStrided(first + k, stride));
      if (kAverage) folded = hn::Mul(folded, hn::Mul(lanes.Load(weights), Splat(weight)));
      lanes.Store(folded, out);
    });
  }

  void FoldChannelsInLanes(const float* line, float weight, float* out) const {
    const int64_t channels = rows_.inner;
    const int64_t kernel = rows_.width.kernel;
    for (int64_t w = 0; w < rows_.width.out; ++w) {
      const float* first = line + w * rows_.width.stride * channels;
      const Vec<float> scale = Splat(weight * rows_.width.weight_of[w]);
      ForEachVector<float>(0, channels, [&](auto lanes) HWY_ATTR {
        Vec<float> folded = lanes.Load(first);
        for (int64_t k = 1; k < kernel; ++k)
          folded = Fold::Combine(folded, lanes.Load(first + k * channels));
        lanes.Store(kAverage ? hn::Mul(folded, scale) : folded, out + w * channels);
      });
    }
  }

  SlidingRows rows_;
  int64_t line_length_;
  int64_t lines_;
};

Kernel SlidingKernel(const SlidingRows& rows, int threads) {
  const auto kernel = [=](const auto& pool) {
    return Kernel{"separable", pool, pool.worker_bytes() * threads};
  };
  return rows.max ? kernel(SeparablePool<MaxFold<float>>(rows))
                  : kernel(SeparablePool<SumFold<float>>(rows));
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(SlidingKernel);

Kernel PreparePool(const Pooling& pooling, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(SlidingKernel)(SlidingRows(pooling), cpu.threads);
}

}  // namespace doppio::ops
#endif
