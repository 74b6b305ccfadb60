// Keeps Winograd's forward pass as safe as the direct one. The transforms mix all pixels of a tile,
// so each result carries rounding noise from the tile's largest value, and any NaN or infinity in
// it. The guard finds the results that this could spoil, and computes them directly.
#pragma once

#include "doppio/operators/winograd/magnitudes.h"
#include "doppio/operators/winograd/tiling.h"

namespace doppio::ops {

// What the guard has learnt of a strip of filters.
struct alignas(64) FilterCheck {
  // For each filter whose results have to be looked at, the noise for inputs up to 1. Otherwise 0.
  float noise[kStrip];
  bool has_noise;
  // With larger inputs the transforms could overflow.
  float largest_input;
};

// And of a tile of the input. In the masks, a result is bit row * 8 + column.
struct TileCheck {
  // The whole tile's. Then, weighted by the gains, that again and those of four pixels, of which
  // every window has one.
  StripMagnitudes peaks[6];
  std::array<int64_t, 2> probed_rows;
  std::array<int64_t, 2> probed_columns;
  bool probes_suffice;

  float peak;
  float weighted_peak;
  uint64_t inside;  // The image.
  uint64_t faint;   // Their windows are far below the weighted peak.
  uint64_t zero;    // Their windows are all zeros.
};

class OutputGuard {
 public:
  explicit OutputGuard(const Tiling& tiling) : tiling_(tiling) {}

  // A channel's gain is its largest weight in any filter. Values count in proportion to it, so that
  // a channel that the filters hardly read cannot make a faint window seem bright. `filters` are a
  // group's, packed, and `gains` has room for whole strips.
  void FindGains(const float* filters, float* gains) const;

  // `filters` is one strip.
  FilterCheck CheckFilters(const float* filters, const float* gains) const;

  // Call it on each strip of a tile's channels, in order. `x` is the group's input.
  void CheckInput(const float* x, const float* gains, const Patch& tile,
                  const StripGrid<const float>& values, TileCheck& check) const;

  // Replaces those of a strip's `results` that cannot be trusted.
  void Repair(const float* x, const Patch& tile, const TileCheck& check, const float* filters,
              const FilterCheck& filter_check, const StripGrid<float>& results) const;

 private:
  void StartCheck(const Patch& tile, TileCheck& check) const;
  void CheckEachWindow(const float* x, const float* gains, Patch tile, TileCheck& check) const;

  Tiling tiling_;
  MagnitudeFunctions functions_ = ChooseMagnitudeFunctions();
};

}  // namespace doppio::ops
