// Internal: summing up measurements.
#pragma once

#include <vector>

#include "doppio/base/stopwatch.h"
#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// Needs at least one sample.
Timing Summarize(std::vector<double> samples);

}  // namespace doppio::internal
