// Numbers that follow from the count of iterations.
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

constexpr List<AdamCorrection> kRates;

}  // namespace doppio::ops::body
