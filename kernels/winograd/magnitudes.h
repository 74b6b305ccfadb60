// The vector loops behind Winograd's checks. Each works on one panel of channels or of filters.
#pragma once

#include "doppio/kernels/winograd/transforms.h"

namespace doppio::ops {

// The bits of a float's absolute value. They order as the values do, with NaN above infinity.
using Magnitude = int32_t;

struct alignas(64) PanelMagnitudes {
  Magnitude lanes[kPanelWidth];
};

// Statistics of the weights of each filter in a panel.
struct FilterNorms {
  float sum[kPanelWidth];
  float largest_tap_sum[kPanelWidth];  // In magnitude.
  float absolute_sum[kPanelWidth];
  float square_sum[kPanelWidth];
  float least[kPanelWidth];
  // The least and the greatest, over the taps, of a tap's largest weight.
  float weakest_tap[kPanelWidth];
  float strongest_tap[kPanelWidth];
  // The same over the channels, each as a fraction of its gain.
  float weakest_channel[kPanelWidth];
  float strongest_channel[kPanelWidth];
};

// One window of one group, which may overhang the image, and its taps in a panel of packed filters.
struct PixelWindow {
  const ImageLayout& layout;
  const float* x;
  Patch window;
  TileView<const float> taps;
};

struct MagnitudeFunctions {
  // Raises peaks[0] to the largest magnitude in a square of `side`. Raises peaks[1] to that times
  // the channels' gains, and peaks[2 + i] likewise for the pixel at offsets[i].
  void (*update_peaks)(const TileView<const float>& square, int64_t side,
                       std::span<const int64_t> offsets, const float* gains,
                       PanelMagnitudes* peaks);
  Magnitude (*largest)(const PanelMagnitudes& magnitudes);

  // Bit row * 8 + column is set if a result there is below its filter's noise + ratio * largest,
  // where `largest` is over the square. Filters without noise are left out.
  uint64_t (*find_small)(const TileView<const float>& results, int64_t side, const float* noise,
                         float noise_scale, float ratio);

  // The largest magnitude in `count` panels that lie `stride` apart.
  float (*largest_weight)(const float* first, int64_t count, int64_t stride);
  FilterNorms (*filter_norms)(const TileView<const float>& taps, int64_t side,
                              std::span<const float> gains);

  // Adds the sum of weights[row] * weights[column] * |points[row][column]| to `sums`.
  void (*add_weighted)(const TileView<const float>& points, std::span<const float> weights,
                       float* sums);

  // The sum of a[i * a_step] * b[i * b_step].
  double (*dot)(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count);

  // Computes one pixel with the direct algorithm.
  void (*convolve)(const PixelWindow& pixel, float* sums);
};

MagnitudeFunctions ChooseMagnitudeFunctions();

}  // namespace doppio::ops
