// A bin's taps are the same for all channels, so they are found once for each region.
#include <numbers>

#include "doppio/kernels/formula/prepare.h"
#include "doppio/operators/sampling/roi_align.h"
#include "doppio/operators/sampling/taps.h"

namespace doppio::ops {
namespace {

// As many of a region's taps as fit. The values decide how many there are, so a bin's may be spread
// over several batches.
struct TapBatch {
  static constexpr int kCapacity = 1024;

  std::array<BinTap, kCapacity> taps;
  std::array<TapRun, kCapacity> runs;
};

// Finds the taps of regions, in memory of its own thread.
class TapFinder {
 public:
  static size_t ScratchBytes(const RegionAlignment& align) {
    return sizeof(TapBatch) + internal::AlignUp((align.height + align.width) * sizeof(BinTap));
  }

  TapFinder(const RegionAlignment& align, const Buffers& io, int indices_input, int worker)
      : align_(align),
        rois_(io.in<float>(1)),
        indices_(io.in<void>(indices_input)),
        batch_(*reinterpret_cast<TapBatch*>(io.scratch + worker * ScratchBytes(align))) {}

  // The other methods need this to have passed.
  void CheckRegions() const {
    const auto most =
        static_cast<float>(RegionAlignment::kMaxSamplesPerPixel * (align_.height + align_.width) +
                           align_.sampling_ratio);
    for (int64_t region = 0; region < align_.regions; ++region) {
      const float* box = BoxOf(region);
      if (!InRange(ImageOf(region), align_.batch) || !(SamplesOf(box, 0, 0).count <= most) ||
          !(SamplesOf(box, 1, 0).count <= most))
        align_.FailAt(region);
    }
  }

  int64_t ImageOf(int64_t region) const {
    if (indices_ != nullptr) return align_.batch_indices.At(indices_, region);
    if (align_.columns == box_floats()) return 0;
    const float image = BoxOf(region)[-1];
    return std::fabs(image) < 0x1p62F ? static_cast<int64_t>(image) : -1;
  }

  // Calls `apply(TapRuns)` on each batch.
  void ForEachBatch(int64_t region, const auto& apply) {
    BinTap* tap = batch_.taps.data();
    TapRun* run = batch_.runs.data();
    const auto add = [&](int64_t bin, int64_t row, int64_t column, float weight) {
      if (tap == batch_.taps.data() + TapBatch::kCapacity) {
        apply(TapRuns(batch_.runs.data(), run));
        tap = batch_.taps.data();
        run = batch_.runs.data();
      }
      if (tap == batch_.taps.data() || run[-1].bin != bin) *run++ = {bin, tap, tap};
      *tap++ = {(row * align_.width + column) * align_.pixel_step(), weight};
      run[-1].end = tap;
    };
    align_.rotated ? ForEachRotatedTap(BoxOf(region), add) : ForEachUprightTap(BoxOf(region), add);
    apply(TapRuns(batch_.runs.data(), run));
  }

 private:
  using Samples = RegionAlignment::Samples;

  int64_t box_floats() const { return align_.rotated ? 5 : 4; }
  const float* BoxOf(int64_t region) const {
    return rois_ + (region + 1) * align_.columns - box_floats();
  }

  // Axis 0 is x, and axis 1 is y. For a rotated box they are its own axes, from its centre.
  Samples SamplesOf(const float* box, int axis, int64_t bin) const {
    const int64_t bins = axis == 0 ? align_.pooled_w : align_.pooled_h;
    const int64_t size = axis == 0 ? align_.width : align_.height;
    if (!align_.rotated) return align_.SamplesOf(box[axis], box[axis + 2], bin, bins, size);
    Samples samples = align_.SamplesOf(0, box[axis + 2], 0, bins, size);
    samples.start = (static_cast<float>(bin) - static_cast<float>(bins) / 2) * samples.length;
    return samples;
  }

  // The pixels along one axis that a bin's samples blend, each once. The offsets count pixels.
  static std::span<const BinTap> TapsAlong(const Samples& samples, BinTap* taps) {
    const auto count = static_cast<int64_t>(samples.count);
    const float share = 1 / std::max(samples.count, 1.0F);
    BinTap* end = taps;
    const auto add = [&](int64_t pixel, float weight) {
      if (end == taps || pixel > end[-1].offset) *end++ = {pixel, 0};
      end[pixel < end[-1].offset && end - taps > 1 ? -2 : -1].weight += weight * share;
    };
    for (int64_t i = 0; i < count; ++i) {
      const auto pixels = samples.At(samples.length < 0 ? count - 1 - i : i);  // In rising order.
      if (!pixels.inside) continue;
      add(pixels.low, 1 - pixels.fraction);
      add(pixels.high, pixels.fraction);
    }
    return {taps, end};
  }

  // The weights are separable. So a bin has a tap for each pixel, and not four for each sample.
  void ForEachUprightTap(const float* box, const auto& add) {
    auto* room = reinterpret_cast<BinTap*>(&batch_ + 1);
    for (int64_t i = 0, bin = 0; i < align_.pooled_h; ++i) {
      const std::span<const BinTap> rows = TapsAlong(SamplesOf(box, 1, i), room);
      for (int64_t j = 0; j < align_.pooled_w; ++j, ++bin) {
        const std::span<const BinTap> columns =
            TapsAlong(SamplesOf(box, 0, j), room + align_.height);
        for (const BinTap row : rows) {
          for (const BinTap column : columns)
            add(bin, row.offset, column.offset, row.weight * column.weight);
        }
      }
    }
  }

  void ForEachRotatedTap(const float* box, const auto& add) const {
    const auto cos = static_cast<float>(std::cos(box[4] * std::numbers::pi / 180));
    const auto sin = static_cast<float>(std::sin(box[4] * std::numbers::pi / 180));
    const float center_x = box[0] * align_.spatial_scale - (align_.aligned ? 0.5F : 0);
    const float center_y = box[1] * align_.spatial_scale - (align_.aligned ? 0.5F : 0);
    for (int64_t bin = 0; bin < align_.bins(); ++bin) {
      const Samples down = SamplesOf(box, 1, bin / align_.pooled_w);
      const Samples across = SamplesOf(box, 0, bin % align_.pooled_w);
      const float share = 1 / std::max(down.count * across.count, 1.0F);
      for (int64_t i = 0; i < static_cast<int64_t>(down.count); ++i) {
        for (int64_t j = 0; j < static_cast<int64_t>(across.count); ++j) {
          const float u = across.Coordinate(j);
          const float v = down.Coordinate(i);
          const auto x = across.Around(u * cos + v * sin + center_x);
          const auto y = down.Around(v * cos - u * sin + center_y);
          if (!x.inside || !y.inside) continue;
          for (const auto& [row, weight] :
               {std::pair(y.low, 1 - y.fraction), {y.high, y.fraction}}) {
            add(bin, row, x.low, share * weight * (1 - x.fraction));
            add(bin, row, x.high, share * weight * x.fraction);
          }
        }
      }
    }
  }

  const RegionAlignment& align_;
  const float* rois_;
  const void* indices_;
  TapBatch& batch_;
};

// Calls `block(first channel, a constant count)` over [begin, end).
template <int64_t kCount>
void ForEachChannelBlock(int64_t begin, int64_t end, const auto& block) {
  for (; begin + kCount <= end; begin += kCount)
    block(begin, std::integral_constant<int64_t, kCount>());
  if constexpr (kCount > 1) ForEachChannelBlock<kCount / 4>(begin, end, block);
}

// As a PixelPooler, with channels first. A few channels at once share the loads of each tap.
void PoolPlanes(const RegionAlignment& align, TapRuns runs, const float* x, float* y) {
  const int64_t area = align.height * align.width;
  const int64_t bins = align.bins();
  ForEachChannelBlock<4>(0, align.channels, [&](int64_t first, auto count) {
    for (const TapRun& run : runs) {
      std::array<float, count> sums = {};
      for (const BinTap tap : std::span(run.begin, run.end)) {
#pragma GCC unroll 4
        for (size_t c = 0; c < sums.size(); ++c)
          sums[c] += tap.weight * x[(first + c) * area + tap.offset];
      }
#pragma GCC unroll 4
      for (size_t c = 0; c < sums.size(); ++c) y[(first + c) * bins + run.bin] += sums[c];
    }
  });
}

// Adds the gradients of a region's bins to their taps, in some of the channels.
template <bool kChannelsLast>
void SpreadTaps(const RegionAlignment& align, TapRuns runs, Share channels, const float* dy,
                float* dx) {
  const int64_t x_step = kChannelsLast ? 1 : align.x_step();
  const int64_t y_step = kChannelsLast ? 1 : align.y_step();
  ForEachChannelBlock<kChannelsLast ? 16 : 4>(
      channels.begin, channels.end, [&](int64_t first, auto count) {
        for (const TapRun& run : runs) {
          const float* bin = dy + run.bin * align.pixel_step() + first * y_step;
          std::array<float, count> terms;
#pragma GCC unroll 16
          for (size_t c = 0; c < terms.size(); ++c) terms[c] = bin[c * y_step];
          for (const BinTap tap : std::span(run.begin, run.end)) {
            float* pixel = dx + tap.offset + first * x_step;
#pragma GCC unroll 16
            for (size_t c = 0; c < terms.size(); ++c) pixel[c * x_step] += tap.weight * terms[c];
          }
        }
      });
}

// Zeroes some channels of an image of `area` pixels.
void ZeroChannels(const RegionAlignment& align, Share channels, int64_t area, float* image) {
  const int64_t count = channels.end - channels.begin;
  if (!align.channels_last)
    return void(std::fill_n(image + channels.begin * area, count * area, 0.0F));
  for (int64_t pixel = 0; pixel < area; ++pixel)
    std::fill_n(image + pixel * align.channels + channels.begin, count, 0.0F);
}

}  // namespace

Kernel AlignRegions::Cpu(const RegionAlignment& align, const CpuDevice& cpu) {
  if (align.max)
    return PrepareLoop(static_cast<const formula::AlignRegionBin&>(align), align.loop());
  const PixelPooler pool_pixels = ChoosePixelPooler();
  const auto run = [=](const Buffers& io) {
    constexpr int kIndicesInput = 2;
    TapFinder(align, io, kIndicesInput, 0).CheckRegions();
    const int64_t image_size = align.channels * align.height * align.width;
    const int64_t region_size = align.channels * align.bins();
    ParallelForDynamic(align.regions, 4 * region_size, [&](Share share) {
      TapFinder finder(align, io, kIndicesInput, share.worker);
      for (int64_t region = share.begin; region < share.end; ++region) {
        const float* x = io.in<float>(0) + finder.ImageOf(region) * image_size;
        float* y = io.out<float>(0) + region * region_size;
        std::fill_n(y, region_size, 0.0F);
        finder.ForEachBatch(region, [&](TapRuns runs) {
          align.channels_last ? pool_pixels(runs, align.channels, x, y)
                              : PoolPlanes(align, runs, x, y);
        });
      }
    });
  };
  return {"taps", run, cpu.threads * TapFinder::ScratchBytes(align)};
}

// Regions overlap, so the threads share out the channels, and each finds all the taps.
Kernel AlignRegionsGradient::Cpu(const RegionAlignment& align, const CpuDevice& cpu) {
  const auto spread = align.channels_last ? SpreadTaps<true> : SpreadTaps<false>;
  const auto run = [=](const Buffers& io) {
    constexpr int kIndicesInput = 3;
    TapFinder(align, io, kIndicesInput, 0).CheckRegions();
    const int64_t area = align.height * align.width;
    const int64_t work = align.batch * area + 4 * align.regions * align.bins();
    ParallelFor(align.channels, work, [&](Share channels) {
      const auto image = [&](int64_t i) { return io.out<float>(0) + i * align.channels * area; };
      for (int64_t i = 0; i < align.batch; ++i) ZeroChannels(align, channels, area, image(i));
      TapFinder finder(align, io, kIndicesInput, channels.worker);
      for (int64_t region = 0; region < align.regions; ++region) {
        const float* dy = io.in<float>(2) + region * align.channels * align.bins();
        float* dx = image(finder.ImageOf(region));
        finder.ForEachBatch(region, [&](TapRuns runs) { spread(align, runs, channels, dy, dx); });
      }
    });
  };
  return {"taps", run, cpu.threads * TapFinder::ScratchBytes(align)};
}

}  // namespace doppio::ops
