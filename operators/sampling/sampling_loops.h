// Reads images between their pixels, at coordinates that are values of another tensor. Nothing here
// indexes a local array, which a GPU would have to keep in memory.
#pragma once

#include "doppio/operators/sampling/resize_axis.h"

namespace doppio::ops::formula {

struct GridSampling {
  enum Filter : int32_t { kNearest, kLinear, kCubic };
  enum Padding : int32_t { kZeros, kBorder, kReflection };

  // A pixel that a point blends. Its offset counts over the axes so far.
  struct Tap {
    int64_t offset;
    float weight;
  };

  constexpr int taps_per_axis() const { return filter == kNearest ? 1 : filter == kLinear ? 2 : 4; }
  constexpr int taps() const {
    const int each = taps_per_axis();
    return each * (rank > 1 ? each : 1) * (rank > 2 ? each : 1);
  }
  constexpr int64_t area() const { return depth * height * width; }

  // Calls `visit(tap)` on each tap of a point of the grid, but for those on a padding of zeros.
  template <class Visit>
  DOPPIO_ANY_DEVICE void ForEachTap(const float* point, const Visit& visit) const {
    Along(point, 2, depth, {0, 1}, [&](Tap slice) {
      Along(point, 1, height, slice, [&](Tap row) { Along(point, 0, width, row, visit); });
    });
  }

  // `axis` counts from the last, as a point's coordinates do.
  template <class Visit>
  DOPPIO_ANY_DEVICE void Along(const float* point, int axis, int64_t size, Tap outer,
                               const Visit& visit) const {
    const float normalized = axis < rank ? point[axis] : 0;
    const bool lost = std::isnan(normalized);
    const double at = lost ? 0 : Denormalized(normalized, size);
    const int count = axis < rank && !lost ? taps_per_axis() : 1;
    const int64_t first = count == 1 ? static_cast<int64_t>(std::rint(static_cast<float>(at)))
                                     : static_cast<int64_t>(std::floor(at)) + 1 - count / 2;
    for (int64_t index = first; index < first + count; ++index) {
      if (padding == kZeros && !InRange(index, size)) continue;
      const double distance = std::fabs(static_cast<double>(index) - at);
      const double weight = count == 1   ? 1
                            : count == 2 ? 1 - distance
                                         : CubicWeight(distance, -0.75);
      visit(Tap{outer.offset * size + Inside(index, size),
                lost ? normalized : outer.weight * static_cast<float>(weight)});
    }
  }

  constexpr double Denormalized(double normalized, int64_t size) const {
    // Keeps the indices within int64.
    const auto near = [](double x) { return x < -0x1p50 ? -0x1p50 : x > 0x1p50 ? 0x1p50 : x; };
    const double fraction = (near(normalized) + 1) / 2;
    const auto length = static_cast<double>(size);
    return near(align_corners ? fraction * (length - 1) : fraction * length - 0.5);
  }

  constexpr int64_t Inside(int64_t index, int64_t size) const {
    if (InRange(index, size)) return index;
    if (padding == kBorder || size == 1) return index < 0 ? 0 : size - 1;
    // The mirrors stand on the corner pixels if those are aligned, and otherwise just beyond them.
    const int64_t period = 2 * (align_corners ? size - 1 : size);
    const int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - (align_corners ? 0 : 1);
  }

  int64_t batch;
  int64_t channels;
  // Of X, with 1 for the leading axes that it lacks.
  int64_t depth;
  int64_t height;
  int64_t width;
  int64_t points;  // In each image of Y.
  int rank;
  Filter filter;
  Padding padding;
  bool align_corners;
};

// (X, grid) -> (Y). A GPU gives a thread to each element.
struct GridSampleElement : GridSampling {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const int64_t plane = i / points;
    float sum = 0;
    ForEachTap(io.in(1) + (plane / channels * points + i % points) * rank,
               [&](Tap tap) { sum += tap.weight * io.in(0)[plane * area() + tap.offset]; });
    io.out(0)[i] = sum;
  }
};

// (theta) -> (grid). One call does one point.
struct AffineGridPoint {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t point) const {
    const int64_t row = point / width;
    const int64_t slice = row / height;
    const double x = Normalized(point % width, width);
    const double y = Normalized(row % height, height);
    const double z = Normalized(slice % depth, depth);
    for (int i = 0; i < rank; ++i) {
      const float* theta = io.in(0) + (slice / depth * rank + i) * (rank + 1);
      io.out(0)[point * rank + i] = static_cast<float>(
          theta[0] * x + theta[1] * y + (rank == 3 ? theta[2] * z : 0) + theta[rank]);
    }
  }

  constexpr double Normalized(int64_t index, int64_t size) const {
    const auto steps = static_cast<double>(align_corners ? size - 1 : size);
    return steps > 0 ? static_cast<double>(2 * index + (align_corners ? 0 : 1)) / steps - 1 : -1;
  }

  int64_t depth;
  int64_t height;
  int64_t width;
  int rank;
  bool align_corners;
};

// (X, RoIs, batch indices) -> (Y). One call does a few channels of one bin of one region. The batch
// indices may be null.
struct AlignRegionBin {
  // So many share the work of finding a sample.
  static constexpr int64_t kChannelsAtOnce = 32;
  // Bounds the time that a damaged region can take.
  static constexpr int64_t kMaxSamplesPerPixel = 16;

  // The two pixels along one axis that a sample blends.
  struct Neighbors {
    bool inside;
    int64_t low;
    int64_t high;
    float fraction;  // The weight of `high`.
  };

  // How a bin is sampled along one axis.
  struct Samples {
    constexpr float Coordinate(int64_t sample) const {
      return start + (static_cast<float>(sample) + 0.5F) * length / count;
    }
    constexpr Neighbors At(int64_t sample) const { return Around(Coordinate(sample)); }
    constexpr Neighbors Around(float at) const {
      if (!(at >= -1 && at <= static_cast<float>(size))) return {};
      const auto low = static_cast<int64_t>(at > 0 ? at : 0);
      if (low >= size - 1) return {true, size - 1, size - 1, 0};
      return {true, low, low + 1, at > 0 ? at - static_cast<float>(low) : 0};
    }

    float start;
    float length;
    float count;
    int64_t size;
  };

  DOPPIO_ANY_DEVICE Samples SamplesOf(float from, float to, int64_t bin, int64_t bins,
                                      int64_t size) const {
    const float shift = aligned ? 0.5F : 0;
    const float start = from * spatial_scale - shift;
    const float whole = to * spatial_scale - shift - start;
    const float length = (aligned || !(whole < 1) ? whole : 1) / static_cast<float>(bins);
    const float count = sampling_ratio > 0 ? static_cast<float>(sampling_ratio) : std::ceil(length);
    return {start + static_cast<float>(bin) * length, length, count < 0 ? 0 : count, size};
  }

  constexpr int64_t bins() const { return pooled_h * pooled_w; }
  constexpr int64_t calls_per_region() const {
    return (channels + kChannelsAtOnce - 1) / kChannelsAtOnce * bins();
  }
  // From one channel to the next.
  constexpr int64_t x_step() const { return channels_last ? 1 : height * width; }
  constexpr int64_t y_step() const { return channels_last ? 1 : bins(); }
  constexpr int64_t pixel_step() const { return channels_last ? channels : 1; }

  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t call) const {
    const int64_t region = call / calls_per_region();
    const int64_t bin = call % bins();
    const float* box = io.in(1) + (region + 1) * columns - 4;
    int64_t image = 0;
    if (io.inputs[2] != nullptr) image = batch_indices.At(io.inputs[2], region);
    if (columns == 5) image = std::fabs(box[-1]) < 0x1p62F ? static_cast<int64_t>(box[-1]) : -1;
    const Samples down = SamplesOf(box[1], box[3], bin / pooled_w, pooled_h, height);
    const Samples across = SamplesOf(box[0], box[2], bin % pooled_w, pooled_w, width);
    const auto most = static_cast<float>(kMaxSamplesPerPixel * (height + width) + sampling_ratio);
    if (!InRange(image, batch) || !(down.count <= most && across.count <= most))
      return {true, region};

    const int64_t first = call % calls_per_region() / bins() * kChannelsAtOnce;
    const int64_t count = channels - first < kChannelsAtOnce ? channels - first : kChannelsAtOnce;
    const float* x = io.in(0) + image * channels * height * width + first * x_step();
    float* y = io.out(0) + region * channels * bins() + bin * pixel_step() + first * y_step();
    const float samples = down.count * across.count;
    for (int64_t c = 0; c < count; ++c) y[c * y_step()] = max && samples > 0 ? -HUGE_VALF : 0;
    for (int64_t i = 0; i < static_cast<int64_t>(down.count); ++i) {
      for (int64_t j = 0; j < static_cast<int64_t>(across.count); ++j)
        PoolSample(x, down.At(i), across.At(j), count, y);
    }
    for (int64_t c = 0; !max && samples > 1 && c < count; ++c) y[c * y_step()] /= samples;
    return {};
  }

  // A sample outside the image is 0.
  DOPPIO_ANY_DEVICE void PoolSample(const float* x, Neighbors v, Neighbors h, int64_t count,
                                    float* y) const {
    if (!v.inside || !h.inside) {
      for (int64_t c = 0; max && c < count; ++c, y += y_step()) *y = std::fmax(*y, 0.0F);
      return;
    }
    const auto corner = [&](int64_t row, int64_t column, float weight) {
      return [weight, pixel = x + (row * width + column) * pixel_step()](int64_t offset) {
        return weight * pixel[offset];
      };
    };
    const auto a = corner(v.low, h.low, (1 - v.fraction) * (1 - h.fraction));
    const auto b = corner(v.low, h.high, (1 - v.fraction) * h.fraction);
    const auto c = corner(v.high, h.low, v.fraction * (1 - h.fraction));
    const auto d = corner(v.high, h.high, v.fraction * h.fraction);
    const int64_t from = x_step();
    const int64_t to = y_step();
    for (int64_t i = 0; i < count * from; i += from, y += to) {
      *y = max ? std::fmax(*y, std::fmax(std::fmax(a(i), b(i)), std::fmax(c(i), d(i))))
               : *y + (a(i) + b(i) + (c(i) + d(i)));
    }
  }

  int64_t batch;
  int64_t channels;
  int64_t height;
  int64_t width;
  bool channels_last;
  int64_t columns;  // Of the RoIs.
  IndexType batch_indices;
  int64_t pooled_h;
  int64_t pooled_w;
  int64_t sampling_ratio;  // 0 for about one sample for each pixel.
  float spatial_scale;
  bool aligned;
  bool max;
};

struct SamplingFormulas : NoFormulas {
  using Loops = List<ResizeElement, GridSampleElement, AffineGridPoint, AlignRegionBin>;
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
