// Pooling of bytes, with channels in the lanes.
#include "doppio/kernels/pool/sliding.h"
#include "doppio/kernels/quantize/quantize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/quantize/quantized_pool_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/quantize/lookup-inl.h"
#include "doppio/kernels/quantize/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// The pixels of one window, without the padding. Strides count bytes.
struct PooledPixels {
  const uint8_t* first;
  int64_t depth;
  int64_t height;
  int64_t width;
  int64_t depth_stride;
  int64_t height_stride;
  int64_t width_stride;

  template <class Visit>
  HWY_INLINE void ForEachRow(const Visit& visit) const {
    for (int64_t d = 0; d < depth; ++d) {
      for (int64_t h = 0; h < height; ++h) visit(first + d * depth_stride + h * height_stride);
    }
  }
};

// Does as many whole vectors of kMostLanes channels as there are, and returns the rest.
template <size_t kMostLanes>
HWY_INLINE Interval PoolLargest(const PooledPixels& window, Interval channels, uint8_t* y) {
  const hn::CappedTag<uint8_t, kMostLanes> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  for (; channels.size() >= kStep; channels.begin += kStep) {
    auto largest = Zero(d);
    window.ForEachRow([&](const uint8_t* row) HWY_ATTR {
      for (int64_t w = 0; w < window.width; ++w)
        largest = Max(largest, LoadU(d, row + w * window.width_stride + channels.begin));
    });
    StoreU(largest, d, y + channels.begin);
  }
  return channels;
}

// The sum of x - zero_point. It is exact for up to kExactPixels, and cannot overflow beyond that.
template <class L>
HWY_INLINE Vec<float> PoolSum(const PooledPixels& window, L lanes, int32_t zero_point) {
  constexpr int64_t kExactPixels = 1 << 16;
  Vec<float> sum = Splat(0.0F);
  window.ForEachRow([&](const uint8_t* row) HWY_ATTR {
    for (int64_t w = 0; w < window.width;) {
      const int64_t end = std::min(w + kExactPixels, window.width);
      Vec<int32_t> part = Splat(static_cast<int32_t>((w - end) * zero_point));
      for (; w < end; ++w) part = Add(part, LoadWidened(lanes, row + w * window.width_stride));
      sum = Add(sum, ConvertTo(Tag<float>(), part));
    }
  });
  return sum;
}

class BytePool {
 public:
  BytePool(const Pooling& pooling, Quantization x, Quantization y, Clamp clamp, int threads)
      : rows_(pooling),
        count_include_pad_(pooling.count_include_pad),
        x_(x),
        y_(y),
        lowest_(QuantizeValue(clamp.low, y)),
        highest_(QuantizeValue(clamp.high, y)),
        // Global pooling has too few rows for the threads, which then share the channels too.
        block_(rows_.RowCount(&Extent::out) < threads ? 64 : std::max<int64_t>(rows_.inner, 1)) {
    if (x == y && lowest_ == 0 && highest_ == 255) return;
    ByteTable& table = requantize_.emplace();
    for (int q = 0; q < 256; ++q) {
      const uint8_t level = QuantizeValue(static_cast<float>(q - x.zero_point) * x.scale, y);
      table[q] = std::min(std::max(level, lowest_), highest_);
    }
  }

  void operator()(const Buffers& io) const {
    const int64_t blocks = internal::CeilDiv(rows_.inner, block_);
    const int64_t cost = rows_.width.in * block_ * std::min(rows_.height.kernel, rows_.height.in);
    const auto run = [&](Share share) HWY_ATTR {
      for (int64_t i = share.begin; i < share.end; ++i) {
        const int64_t first = i % blocks * block_;
        PoolRow(io.in<uint8_t>(0), i / blocks, {first, std::min(first + block_, rows_.inner)},
                io.out<uint8_t>(0) + i / blocks * rows_.RowLength(&Extent::out));
      }
    };
    ParallelForDynamic(rows_.RowCount(&Extent::out) * blocks,
                       std::min(cost, internal::kElementsPerThread), run);
  }

 private:
  HWY_FLATTEN void PoolRow(const uint8_t* x, int64_t index, Interval channels, uint8_t* y) const {
    const SlidingRows::Row row(rows_, &Extent::out, index);
    const Interval depths = rows_.depth.inputs_of[row.d];
    const Interval heights = rows_.height.inputs_of[row.h];
    const int64_t length = rows_.RowLength(&Extent::in);
    const int64_t start = rows_.RowOffset(&Extent::in, row.plane, depths.begin, heights.begin);
    const float area = Divisor(rows_.depth, row.d) * Divisor(rows_.height, row.h);
    for (int64_t w = 0; w < rows_.width.out; ++w, y += rows_.inner) {
      const Interval widths = rows_.width.inputs_of[w];
      const PooledPixels window = {x + start + widths.begin * rows_.inner,
                                   depths.size(),
                                   heights.size(),
                                   widths.size(),
                                   rows_.height.in * length,
                                   length,
                                   rows_.inner};
      if (rows_.max) {
        StoreLargest(window, channels, y);
      } else {
        StoreMean(window, area * Divisor(rows_.width, w), channels, y);
      }
    }
  }

  float Divisor(const Extent& axis, int64_t window) const {
    return static_cast<float>(axis.DivisorOf(window, count_include_pad_));
  }

  void StoreLargest(const PooledPixels& window, Interval channels, uint8_t* y) const {
    PoolLargest<1>(window, PoolLargest<8>(window, PoolLargest<64>(window, channels, y), y), y);
    // Requantising keeps the order, so it can wait until the largest is known.
    if (requantize_)
      LookUpBytes(*requantize_, y + channels.begin, channels.size(), y + channels.begin);
  }

  void StoreMean(const PooledPixels& window, float divisor, Interval channels, uint8_t* y) const {
    // With equal scales this is one division of whole numbers, which finds every tie.
    const Quantizer mean(Splat(y_.scale / x_.scale * divisor), Splat(y_.zero_point), lowest_,
                         highest_);
    const int32_t zero_point = x_.zero_point;
    ForEachVector<float>(channels.begin, channels.end, [&](auto lanes) HWY_ATTR {
      StoreNarrowed(lanes, mean.Quantize(PoolSum(window, lanes, zero_point)), y);
    });
  }

  SlidingRows rows_;
  bool count_include_pad_;
  Quantization x_;
  Quantization y_;
  uint8_t lowest_;
  uint8_t highest_;
  int64_t block_;  // The channels that one task takes.
  std::optional<ByteTable> requantize_;
};

Kernel BytePoolKernel(const Pooling& pooling, Quantization x, Quantization y, Clamp clamp,
                      int threads) {
  return {"quantized pool", BytePool(pooling, x, y, clamp, threads)};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(BytePoolKernel);

Kernel PrepareQuantizedPool(const Pooling& pooling, Quantization x, Quantization y, Clamp clamp,
                            const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(BytePoolKernel)(pooling, x, y, clamp, cpu.threads);
}

}  // namespace doppio::ops
#endif
