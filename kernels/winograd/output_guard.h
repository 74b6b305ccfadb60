// Keeps Winograd's forward pass as safe as the direct one. The transforms mix all pixels of a tile,
// so each result carries rounding noise from the tile's largest value, and any NaN or infinity in
// it. The guard finds the results that this could spoil, and computes them directly.
#pragma once

#include "doppio/kernels/winograd/magnitudes.h"
#include "doppio/kernels/winograd/tiling.h"

namespace doppio::ops {

// The result of checking a panel of filters.
struct alignas(64) FilterCheck {
  // The noise for inputs up to 1, for each filter whose results need checking. Otherwise 0.
  float noise[kPanelWidth];
  bool has_noise;
  // With larger inputs the transforms could overflow.
  float largest_input;
};

// The result of checking a tile of the input. In the masks, a result is bit row * 8 + column.
struct TileCheck {
  // The largest magnitudes: of the whole tile, of the tile weighted by the gains, and of four
  // probed pixels, also weighted. Every window holds one of those pixels.
  PanelMagnitudes peaks[6];
  std::array<int64_t, 2> probed_rows;
  std::array<int64_t, 2> probed_columns;
  bool probes_suffice;

  float peak;
  float weighted_peak;
  uint64_t inside;  // Results that lie inside the image.
  uint64_t faint;   // Results whose window is far below the weighted peak.
  uint64_t zero;    // Results whose window is all zeros.
};

class OutputGuard {
 public:
  explicit OutputGuard(const Tiling& tiling) : tiling_(tiling) {}

  // A channel's gain is its largest weight in any filter. Inputs are weighted by it, so that large
  // values in a channel that the filters hardly read do not hide a faint window. `filters` are one
  // group's, packed, and `gains` is padded to whole panels.
  void FindGains(const float* filters, float* gains) const;

  // `filters` is one panel.
  FilterCheck CheckFilters(const float* filters, const float* gains) const;

  // Call it on each panel of a tile's channels, in order. `x` is the group's input.
  void CheckInput(const float* x, const float* gains, const Patch& tile,
                  const TileView<const float>& values, TileCheck& check) const;

  // Replaces those of a panel's `results` that cannot be trusted.
  void Repair(const float* x, const Patch& tile, const TileCheck& check, const float* filters,
              const FilterCheck& filter_check, const TileView<float>& results) const;

 private:
  void StartCheck(const Patch& tile, TileCheck& check) const;
  void CheckEachWindow(const float* x, const float* gains, Patch tile, TileCheck& check) const;

  Tiling tiling_;
  MagnitudeFunctions functions_ = ChooseMagnitudeFunctions();
};

}  // namespace doppio::ops
