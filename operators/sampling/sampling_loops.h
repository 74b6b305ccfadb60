// Reads images between their pixels, at coordinates that are values of another tensor.
#pragma once

#include "doppio/operators/sampling/resize_axis.h"

namespace doppio::ops::formula {

// The pixels along one axis that a coordinate blends. There are none outside the image.
struct AxisTaps {
  constexpr void Add(int64_t index, double weight) {
    indices[count] = index;
    weights[count++] = static_cast<float>(weight);
  }

  int count = 0;
  int64_t indices[4] = {};
  float weights[4] = {};
};

// (X, grid) -> (Y). One call does all the channels of a pixel of Y.
struct SampleGridPoint {
  enum Filter : int32_t { kNearest, kLinear, kCubic };
  enum Padding : int32_t { kZeros, kBorder, kReflection };

  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t point) const {
    AxisTaps taps[3];
    for (int axis = 0; axis < 3; ++axis) {
      // The grid lists the last axis first.
      if (2 - axis < rank) {
        taps[axis] = TapsAt(io.in(1)[point * rank + 2 - axis], sizes[axis]);
      } else {
        taps[axis].Add(0, 1);
      }
    }
    int64_t offsets[64];
    float weights[64];
    int count = 0;
    for (int d = 0; d < taps[0].count; ++d) {
      for (int h = 0; h < taps[1].count; ++h) {
        const int64_t row = (taps[0].indices[d] * sizes[1] + taps[1].indices[h]) * sizes[2];
        for (int w = 0; w < taps[2].count; ++w, ++count) {
          offsets[count] = row + taps[2].indices[w];
          weights[count] = taps[0].weights[d] * taps[1].weights[h] * taps[2].weights[w];
        }
      }
    }
    const int64_t area = sizes[0] * sizes[1] * sizes[2];
    const float* x = io.in(0) + point / points * channels * area;
    float* y = io.out(0) + point / points * channels * points + point % points;
    for (int64_t c = 0; c < channels; ++c, x += area, y += points) {
      float sum = 0;
      for (int i = 0; i < count; ++i) sum += weights[i] * x[offsets[i]];
      *y = sum;
    }
  }

  DOPPIO_ANY_DEVICE AxisTaps TapsAt(float normalized, int64_t size) const {
    constexpr double kFar = 0x1p50;  // Keeps the indices within int64.
    AxisTaps taps;
    if (std::isnan(normalized)) {
      taps.Add(0, normalized);
      return taps;
    }
    const auto length = static_cast<double>(size);
    const double fraction = (std::fmin(std::fmax(double{normalized}, -kFar), kFar) + 1) / 2;
    const double at = std::fmin(
        std::fmax(align_corners ? fraction * (length - 1) : fraction * length - 0.5, -kFar), kFar);
    const int count = filter == kNearest ? 1 : filter == kLinear ? 2 : 4;
    const int64_t first = filter == kNearest
                              ? static_cast<int64_t>(std::rint(static_cast<float>(at)))
                              : static_cast<int64_t>(std::floor(at)) + 1 - count / 2;
    for (int64_t index = first; index < first + count; ++index) {
      const double distance = std::fabs(static_cast<double>(index) - at);
      if (padding == kZeros && !InRange(index, size)) continue;
      taps.Add(Inside(index, size), filter == kNearest  ? 1
                                    : filter == kLinear ? 1 - distance
                                                        : CubicWeight(distance, -0.75));
    }
    return taps;
  }

  constexpr int64_t Inside(int64_t index, int64_t size) const {
    if (InRange(index, size)) return index;
    if (padding == kBorder || size == 1) return index < 0 ? 0 : size - 1;
    // The mirrors stand on the corner pixels if those are aligned, and otherwise just beyond them.
    const int64_t period = 2 * (align_corners ? size - 1 : size);
    const int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - (align_corners ? 0 : 1);
  }

  int64_t channels;
  int64_t sizes[3];  // Of X, with 1 for the leading axes that it lacks.
  int64_t points;    // In each image of Y.
  int rank;
  Filter filter;
  Padding padding;
  bool align_corners;
};

// (theta) -> (grid). One call does one point.
struct AffineGridPoint {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t point) const {
    double position[3] = {};
    int64_t image = point;
    for (int i = 0; i < rank; image /= sizes[i++]) {
      const int64_t steps = align_corners ? sizes[i] - 1 : sizes[i];
      const int64_t halves = 2 * (image % sizes[i]) + (align_corners ? 0 : 1);
      position[i] = steps > 0 ? static_cast<double>(halves) / static_cast<double>(steps) - 1 : -1;
    }
    for (int i = 0; i < rank; ++i) {
      const float* row = io.in(0) + (image * rank + i) * (rank + 1);
      double sum = row[rank];
      for (int j = 0; j < rank; ++j) sum += row[j] * position[j];
      io.out(0)[point * rank + i] = static_cast<float>(sum);
    }
  }

  int64_t sizes[3];  // The last axis first.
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

  // How a bin is sampled along one axis.
  struct Samples {
    DOPPIO_ANY_DEVICE AxisTaps TapsOf(int64_t sample) const {
      const float at = start + (static_cast<float>(sample) + 0.5F) * length / count;
      AxisTaps taps;
      if (!(at >= -1 && at <= static_cast<float>(size))) return taps;
      const auto low = static_cast<int64_t>(std::fmax(at, 0.0F));
      const bool at_end = low >= size - 1;
      const float fraction = at_end ? 0 : std::fmax(at, 0.0F) - static_cast<float>(low);
      taps.Add(at_end ? size - 1 : low, 1 - fraction);
      taps.Add(at_end ? size - 1 : low + 1, fraction);
      return taps;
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

  constexpr int64_t calls_per_region() const {
    return (channels + kChannelsAtOnce - 1) / kChannelsAtOnce * pooled_h * pooled_w;
  }

  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t call) const {
    const int64_t bins = pooled_h * pooled_w;
    const int64_t region = call / calls_per_region();
    const int64_t bin = call % bins;
    const int64_t first = call % calls_per_region() / bins * kChannelsAtOnce;
    const float* box = io.in(1) + (region + 1) * columns - 4;
    int64_t image = 0;
    if (io.inputs[2] != nullptr) image = batch_indices.At(io.inputs[2], region);
    if (columns == 5) image = std::fabs(box[-1]) < 0x1p62F ? static_cast<int64_t>(box[-1]) : -1;
    const Samples down = SamplesOf(box[1], box[3], bin / pooled_w, pooled_h, height);
    const Samples across = SamplesOf(box[0], box[2], bin % pooled_w, pooled_w, width);
    const auto most =
        static_cast<float>(kMaxSamplesPerPixel * (height + width) + sampling_ratio + 1);
    if (!InRange(image, batch) || !(down.count <= most && across.count <= most))
      return {true, region};

    const int64_t count = channels - first < kChannelsAtOnce ? channels - first : kChannelsAtOnce;
    const int64_t x_step = channels_last ? 1 : height * width;
    const float* x = io.in(0) + image * channels * height * width + first * x_step;
    double results[kChannelsAtOnce] = {};
    for (int64_t c = 0; max && down.count * across.count > 0 && c < count; ++c)
      results[c] = -HUGE_VAL;
    Pool(x, x_step, count, down, across, results);
    const int64_t y_step = channels_last ? 1 : bins;
    float* y = io.out(0) + region * channels * bins + bin * (channels_last ? channels : 1);
    const double divisor = max ? 1 : std::fmax(double{down.count} * across.count, 1.0);
    for (int64_t c = 0; c < count; ++c)
      y[(first + c) * y_step] = static_cast<float>(results[c] / divisor);
    return {};
  }

  DOPPIO_ANY_DEVICE void Pool(const float* x, int64_t step, int64_t count, const Samples& down,
                              const Samples& across, double* results) const {
    const int64_t pixel = channels_last ? channels : 1;
    for (int64_t i = 0; i < static_cast<int64_t>(down.count); ++i) {
      const AxisTaps rows = down.TapsOf(i);
      for (int64_t j = 0; j < static_cast<int64_t>(across.count); ++j) {
        const AxisTaps cells = across.TapsOf(j);
        if (rows.count == 0 || cells.count == 0) {
          for (int64_t c = 0; max && c < count; ++c) results[c] = std::fmax(results[c], 0.0);
          continue;
        }
        const float* corners[4];
        float weights[4];
        for (int k = 0; k < 4; ++k) {
          corners[k] = x + (rows.indices[k / 2] * width + cells.indices[k % 2]) * pixel;
          weights[k] = rows.weights[k / 2] * cells.weights[k % 2];
        }
        for (int64_t c = 0; c < count; ++c) {
          const auto term = [&](int k) { return weights[k] * corners[k][c * step]; };
          if (max) {
            for (int k = 0; k < 4; ++k) results[c] = std::fmax(results[c], double{term(k)});
          } else {
            results[c] += term(0) + term(1) + (term(2) + term(3));
          }
        }
      }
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
  using Loops = List<ResizeElement, SampleGridPoint, AffineGridPoint, AlignRegionBin>;
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
