// The mean of a bin's samples in RoIAlign is a weighted sum of pixels, the bin's *taps*.
#pragma once

#include <cstdint>
#include <span>

namespace doppio::ops {

struct BinTap {
  int64_t offset;
  float weight;
};

// Consecutive taps that belong to one bin.
struct TapRun {
  int64_t bin;
  const BinTap* begin;
  const BinTap* end;
};
using TapRuns = std::span<const TapRun>;

// Adds the taps of the image `x` to the bins `y`, both with channels last, on the calling thread.
using PixelPooler = void (*)(TapRuns runs, int64_t channels, const float* x, float* y);
PixelPooler ChoosePixelPooler();

}  // namespace doppio::ops
