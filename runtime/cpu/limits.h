// Internal: the most that the CPU can compute and move.
#pragma once

#include <cstdint>
#include <functional>

#include "doppio/runtime/tensor/device.h"

namespace doppio::internal {

struct Probes {
  // Goes over `count` ones, a multiple of 1024, and returns the FLOPs or the bytes of that.
  using Probe = double (*)(float* data, size_t count);

  Probe multiply_add;
  Probe read;
  Probe update;
  Probe stream_out;
};

// How often in a second `parts` threads at once can each do their part of some work, at best.
// `work(part, repeats)` does one part that many times. The trials take about a millisecond each.
double BestRepeatsPerSecond(int parts, double budget_ms,
                            const std::function<void(int64_t part, int64_t repeats)>& work);

// Takes a few tenths of a second.
Limits MeasureCpuLimits(int threads);

}  // namespace doppio::internal
