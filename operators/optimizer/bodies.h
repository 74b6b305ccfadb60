// The single numbers that scale an optimiser's step.
#pragma once

#include <cmath>

#include "doppio/operators/toolkit/operands.h"

namespace doppio::ops::body {

// (iteration) -> (what undoes the bias of Adam's moments, which start at 0)
struct AdamCorrection {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t) const {
    const double steps = static_cast<double>(*io.in<int64_t>(0)) + 1;
    *io.out(0) =
        static_cast<float>(std::sqrt(1 - std::pow(beta2, steps)) / (1 - std::pow(beta1, steps)));
  }

  double beta1;
  double beta2;
};

// (the parameter's sum of squares, the gradient's, weight decay, trust, the most) -> (the factor)
struct LarsFactor {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t) const {
    const float norm = std::sqrt(*io.in(0));
    const float wanted =
        norm > 0 ? *io.in(3) / (std::sqrt(*io.in(1)) / norm + *io.in(2) + offset) : 1;
    const float capped = wanted > *io.in(4) ? *io.in(4) : wanted;
    *io.out(0) = capped < least ? least : capped;
  }

  float offset;
  float least;
};

constexpr List<AdamCorrection, LarsFactor> kRates;

}  // namespace doppio::ops::body
