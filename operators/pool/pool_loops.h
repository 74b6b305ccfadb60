// The pooling that the separable kernel of kernels/pool/ does not do, a window at a time.
#pragma once

#include <cmath>

#include "doppio/kernels/formula/formula.h"
#include "doppio/kernels/layout/extent.h"

namespace doppio::ops::formula {

// The taps of a window that lie in [low, high). The window must start before `high`.
constexpr Interval TapsBetween(const Extent& e, int64_t window, int64_t low, int64_t high) {
  const int64_t start = window * e.stride - e.pad_begin;
  const int64_t end = (high - start + e.dilation - 1) / e.dilation;
  return {start < low ? (low - start + e.dilation - 1) / e.dilation : 0,
          end < e.kernel ? end : e.kernel};
}

// Images of [planes, depth, height, width, inner], as Window describes them. A position is that of
// an element of Y.
struct Windows {
  constexpr std::array<int64_t, 3> WindowAt(int64_t position) const {
    const int64_t pixel = position / inner;
    const int64_t row = pixel / axes[2].out;
    return {row / axes[1].out % axes[0].out, row % axes[1].out, pixel % axes[2].out};
  }

  // Calls `visit(offset into X)` on each real element of the window.
  template <class Visit>
  DOPPIO_ANY_DEVICE void ForEachElement(int64_t position, const Visit& visit) const {
    const std::array<int64_t, 3> window = WindowAt(position);
    const auto taps = [&](int i) { return TapsBetween(axes[i], window[i], 0, axes[i].in); };
    const auto step = [&](int64_t outer, int i, int64_t tap) {
      const Extent& e = axes[i];
      return outer * e.in + window[i] * e.stride - e.pad_begin + tap * e.dilation;
    };
    const int64_t plane = position / (axes[0].out * axes[1].out * axes[2].out * inner);
    const int64_t channel = position % inner;
    const std::array<Interval, 3> box = {taps(0), taps(1), taps(2)};
    for (int64_t d = box[0].begin; d < box[0].end; ++d) {
      for (int64_t h = box[1].begin; h < box[1].end; ++h) {
        const int64_t row = step(step(plane, 0, d), 1, h);
        for (int64_t w = box[2].begin; w < box[2].end; ++w)
          visit(step(row, 2, w) * inner + channel);
      }
    }
  }

  std::array<Extent, 3> axes;
  int64_t inner;
};

// (X) -> (Y, indices). The indices may be null.
struct WindowMaximum : Windows {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t position) const {
    int64_t best = -1;
    float maximum = 0;
    ForEachElement(position, [&](int64_t at) {
      const float value = io.in(0)[at];
      if (best >= 0 && (std::isnan(maximum) || value <= maximum)) return;
      best = at;
      maximum = value;
    });
    io.out(0)[position] = maximum;
    if (io.outputs[1] != nullptr)
      io.out<int64_t>(1)[position] = column_major ? ColumnMajor(best) : best;
  }

  // The offset of the same element if the spatial axes were in reverse order.
  constexpr int64_t ColumnMajor(int64_t offset) const {
    const int64_t pixel = offset / inner;
    const int64_t row = pixel / axes[2].in;
    const int64_t slice = row / axes[1].in;
    const int64_t column = slice / axes[0].in * axes[2].in + pixel % axes[2].in;
    return ((column * axes[1].in + row % axes[1].in) * axes[0].in + slice % axes[0].in) * inner +
           offset % inner;
  }

  bool column_major;
};

// (X) -> (Y)
struct WindowMean : Windows {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t position) const {
    double mean = 0;
    ForEachElement(position, [&](int64_t at) { mean += io.in(0)[at]; });
    const std::array<int64_t, 3> window = WindowAt(position);
    for (int i = 0; i < 3; ++i) {
      const Extent& e = axes[i];
      const Interval counted = count_include_pad
                                   ? TapsBetween(e, window[i], -e.pad_begin, e.in + e.pad_end)
                                   : TapsBetween(e, window[i], 0, e.in);
      mean /= static_cast<double>(counted.size());
    }
    io.out(0)[position] = static_cast<float>(mean);
  }

  bool count_include_pad;
};

// (X) -> (Y)
struct WindowNorm : Windows {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t position) const {
    double sum = 0;
    ForEachElement(position, [&](int64_t at) {
      const double size = std::fabs(io.in(0)[at]);
      sum += p == 2 ? size * size : std::pow(size, p);
    });
    io.out(0)[position] = static_cast<float>(std::pow(sum, 1 / p));
  }

  double p;
};

// (X, indices) -> (Y). One call writes a whole plane, so of equal indices the last always wins.
struct UnpoolPlane {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t plane) const {
    const int64_t first = plane * y_pixels;
    for (int64_t i = 0; i < y_pixels; ++i) io.out(0)[first + i] = 0;
    for (int64_t i = plane * x_pixels; i < (plane + 1) * x_pixels; ++i) {
      const int64_t index = indices.At(io.inputs[1], i);
      if (index < first || index >= first + y_pixels) return {true, index};
      io.out(0)[index] = io.in(0)[i];
    }
    return {};
  }

  int64_t x_pixels;
  int64_t y_pixels;
  IndexType indices;
};

// (X) -> (Y), from [planes, taps..., windows...] to images. Each element of Y gathers its terms.
struct SumOverPatches {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t position) const {
    const int64_t row = position / axes[2].in;
    const int64_t slice = row / axes[1].in;
    const int64_t windows = axes[0].out * axes[1].out * axes[2].out;
    double sum = 0;
    ForEachPatch(axes[0], slice % axes[0].in, {slice / axes[0].in, 0}, [&](Patch deep) {
      ForEachPatch(axes[1], row % axes[1].in, deep, [&](Patch down) {
        ForEachPatch(axes[2], position % axes[2].in, down,
                     [&](Patch patch) { sum += io.in(0)[patch.tap * windows + patch.window]; });
      });
    });
    io.out(0)[position] = static_cast<float>(sum);
  }

  // Both count over the axes so far.
  struct Patch {
    int64_t tap;
    int64_t window;
  };

  // Visits the windows along one axis that have a tap on `element`.
  template <class Visit>
  DOPPIO_ANY_DEVICE static void ForEachPatch(const Extent& e, int64_t element, Patch outer,
                                             const Visit& visit) {
    const int64_t padded = element + e.pad_begin;
    const int64_t first = padded < e.span() ? 0 : (padded - e.span()) / e.stride + 1;
    for (int64_t window = first; window < e.out && window * e.stride <= padded; ++window) {
      const int64_t distance = padded - window * e.stride;
      if (distance % e.dilation == 0)
        visit(Patch{outer.tap * e.kernel + distance / e.dilation, outer.window * e.out + window});
    }
  }

  std::array<Extent, 3> axes;
};

// (X, Y, dY) -> (dX). Each element gathers from its windows. A norm of 0 passes nothing on.
struct WindowNormGradient : Windows {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t position) const {
    using Patch = SumOverPatches::Patch;
    const int64_t pixel = position / inner;
    const int64_t row = pixel / axes[2].in;
    const int64_t slice = row / axes[1].in;
    const float x = io.in(0)[position];
    float sum = 0;
    const auto add = [&, channel = position % inner](Patch patch) {
      const int64_t window = patch.window * inner + channel;
      if (x == 0 || io.in(1)[window] == 0) return;
      const float part = std::fabs(x) / io.in(1)[window];
      sum += io.in(2)[window] * (p == 2 ? part : std::pow(part, p - 1));
    };
    SumOverPatches::ForEachPatch(
        axes[0], slice % axes[0].in, {0, slice / axes[0].in}, [&](Patch deep) {
          SumOverPatches::ForEachPatch(axes[1], row % axes[1].in, deep, [&](Patch down) {
            SumOverPatches::ForEachPatch(axes[2], pixel % axes[2].in, down, add);
          });
        });
    io.out(0)[position] = x < 0 ? -sum : sum;
  }

  float p;
};

struct PoolFormulas : NoFormulas {
  using Loops =
      List<WindowMaximum, WindowMean, WindowNorm, WindowNormGradient, UnpoolPlane, SumOverPatches>;
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
