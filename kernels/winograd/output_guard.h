// Keeps Winograd's forward pass as safe as the direct one. The transforms mix all pixels of a tile,
// so each result carries rounding noise from the tile's largest value, and any NaN or infinity in
// it. The guard finds the results that this could spoil, and computes them directly.
#pragma once

#include "doppio/kernels/winograd/magnitudes.h"
#include "doppio/kernels/winograd/tiling.h"

namespace doppio::ops {

// The result of checking a panel of filters, or for dX one phase of them.
struct alignas(64) FilterCheck {
  // The noise for inputs up to 1, for each filter whose results need checking. Otherwise 0.
  float noise[kPanelWidth];
  bool has_noise;
  // With larger inputs the transforms could overflow.
  float largest_input;
};

// The result of checking a tile of the input. In the masks, a result is bit row * 8 + column.
struct TileCheck {
  static constexpr int64_t kMaxProbes = 4;  // Along an axis.
  struct Probes {
    std::array<int64_t, kMaxProbes> pixels;
    int64_t count;
  };

  // The largest magnitudes: of the whole tile, of the tile weighted by the gains, and of some
  // probed pixels, also weighted. Every window holds one of those pixels, unless there are none.
  PanelMagnitudes peaks[2 + kMaxProbes * kMaxProbes];
  Probes rows;
  Probes columns;

  float peak;
  float weighted_peak;
  uint64_t inside;  // Results whose windows exist.
  // For each phase of the output:
  std::array<uint64_t, kMaxPhases> faint;  // Results whose window is far below the weighted peak.
  std::array<uint64_t, kMaxPhases> zero;   // Results whose window is all zeros.
};

class OutputGuard {
 public:
  explicit OutputGuard(const Tiling& tiling) : tiling_(tiling) {}

  // A channel's gain is its largest weight in any filter. Inputs are weighted by it, so that large
  // values in a channel that the filters hardly read do not hide a faint window. `filters` are one
  // group's, packed, and `gains` is padded to whole panels.
  void FindGains(const float* filters, float* gains) const;

  // `filters` is one panel. Here and below, `phase` is one of the output's.
  FilterCheck CheckFilters(const float* filters, const FilterPhase& phase,
                           const float* gains) const;

  // Call it on each panel of a tile's channels, in order. `x` is the group's input.
  void CheckInput(const float* x, const float* gains, const Patch& windows,
                  const TileView<const float>& pixels, TileCheck& check) const;

  // Whether Repair has nothing to do, as for most tiles.
  static bool Trusts(const TileCheck& check, const FilterPhase& phase,
                     const FilterCheck& filter_check) {
    return check.peak <= filter_check.largest_input && !filter_check.has_noise &&
           (check.faint[phase.index] | check.zero[phase.index]) == 0;
  }

  // Replaces those of a panel's `results` that cannot be trusted.
  void Repair(const float* x, const Patch& windows, const TileCheck& check,
              const FilterPhase& phase, const float* filters, const FilterCheck& filter_check,
              const TileView<float>& results) const;

 private:
  // The taps behind a result are the whole filter, or for dX one phase. This is their largest side.
  int64_t WindowSide() const { return tiling_.x().split + tiling_.x().margin; }
  TileView<const float> TapsOf(const FilterPhase& phase, const float* filters) const;
  void ChooseProbes(Interval real, int64_t windows, TileCheck::Probes& probes) const;
  void StartCheck(const Patch& windows, TileCheck& check) const;
  void CheckEachWindow(const float* x, const float* gains, Patch tile, TileCheck& check) const;

  Tiling tiling_;
  MagnitudeFunctions functions_ = ChooseMagnitudeFunctions();
};

}  // namespace doppio::ops
