// Images whose pixels are copies of other pixels. The loops give a GPU thread to each element.
#pragma once

#include "doppio/kernels/formula/formula.h"
#include "doppio/kernels/layout/extent.h"

namespace doppio::ops::formula {

// Which position along an axis of an image each position of the result is taken from.
struct AxisMap {
  enum Rule : int32_t { kScaled, kConstant, kEdge, kReflect };
  static constexpr int64_t kNowhere = -1;

  constexpr int64_t SourceOf(int64_t position) const {
    const int64_t at = rule == kScaled ? static_cast<int64_t>(static_cast<float>(position) / scale)
                                       : position - pad;
    if (InRange(at, in)) return at;
    if (rule == kConstant) return kNowhere;
    if (rule == kReflect) return at < 0 ? -at : 2 * (in - 1) - at;
    return at < 0 ? 0 : in - 1;
  }

  // Holds all the positions whose source is `at`.
  constexpr Interval Candidates(int64_t at) const {
    if (rule == kScaled) {
      // The slack is for the rounding of SourceOf.
      const auto begin = static_cast<int64_t>(static_cast<double>(at) * scale * (1 - 1e-6));
      const auto end = static_cast<int64_t>(static_cast<double>(at + 1) * scale * (1 + 1e-6)) + 1;
      return {begin, at + 1 < in && end < out ? end : out};
    }
    const bool repeated = rule != kConstant && (at <= pad || in - 1 - at <= out - in - pad);
    if (repeated) return {0, out};
    return InRange(at + pad, out) ? Interval{at + pad, at + pad + 1} : Interval{0, 0};
  }

  Rule rule;
  float scale;
  int64_t pad;
  int64_t in;
  int64_t out;
};

// Images of [planes, height, width, inner].
struct Resampling {
  int64_t planes;
  AxisMap down;
  AxisMap across;
  int64_t inner;
  float value;  // Of the pixels that have no source.
};

// (X) -> (Y)
struct ResampleElement : Resampling {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const int64_t pixel = i / inner;
    const int64_t row = pixel / across.out;
    const int64_t y = down.SourceOf(row % down.out);
    const int64_t x = across.SourceOf(pixel % across.out);
    io.out(0)[i] =
        y == AxisMap::kNowhere || x == AxisMap::kNowhere
            ? value
            : io.in(0)[((row / down.out * down.in + y) * across.in + x) * inner + i % inner];
  }
};

// (dY) -> (dX). Each element gathers its terms, so no two threads add to one element.
struct ResampleGradientElement : Resampling {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const int64_t pixel = i / inner;
    const int64_t row = pixel / across.in;
    const Interval rows = down.Candidates(row % down.in);
    const Interval columns = across.Candidates(pixel % across.in);
    float sum = 0;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      if (down.SourceOf(y) != row % down.in) continue;
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        if (across.SourceOf(x) != pixel % across.in) continue;
        sum += io.in(0)[((row / down.in * down.out + y) * across.out + x) * inner + i % inner];
      }
    }
    io.out(0)[i] = sum;
  }
};

struct MovementFormulas : NoFormulas {
  using Loops = List<ResampleElement, ResampleGradientElement>;
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
