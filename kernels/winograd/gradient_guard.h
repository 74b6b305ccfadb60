// Keeps Winograd's filter gradient as safe as the direct one. The transform back mixes all points,
// so each tap carries rounding noise from the sums at all of them. The guard computes directly
// every element that is not larger than that noise, which includes exact zeros, and every
// infinity or NaN.
#pragma once

#include "doppio/kernels/winograd/magnitudes.h"
#include "doppio/kernels/winograd/tiling.h"

namespace doppio::ops {

class GradientGuard {
 public:
  GradientGuard(const Tiling& tiling, const FilterLayout& layout);

  // The noise has a value for each filter, phase and channel. It is laid out as packed filters are,
  // with phases for taps.
  int64_t noise_elements() const {
    return layout_.packed_elements() / layout_.taps * std::ssize(tiling_.phases());
  }
  size_t scratch_bytes() const;

  // Adds to a panel of the noise, for the sums of that panel at all points.
  void AddNoise(const TileView<const float>& sums, float* noise) const {
    functions_.add_weighted(sums, weights_, noise);
  }

  // Corrects the packed gradient. Returns false if running the direct kernel would be faster.
  [[nodiscard]] bool Repair(const float* x, const float* dy, const float* noise, float* packed,
                            std::byte* scratch) const;

 private:
  // An element to compute directly.
  struct Suspect {
    int64_t index;  // In the packed gradient.
    int64_t x_plane;
    int64_t dy_plane;
    // The pixel of X that this tap joins with the first one of dY.
    int64_t top;
    int64_t left;
    double sum;
  };

  int64_t MaxSuspects() const;
  Suspect SuspectAt(int64_t index) const;
  double SumOfRows(const float* x, const float* dy, const Suspect& suspect, int64_t image,
                   Interval rows) const;

  Tiling tiling_;
  FilterLayout layout_;
  std::vector<float> weights_;  // How much each point adds to the noise, along one axis.
  MagnitudeFunctions functions_ = ChooseMagnitudeFunctions();
};

}  // namespace doppio::ops
