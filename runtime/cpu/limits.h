// Internal: the most that the CPU can compute and move.
#pragma once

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

// Takes a few tenths of a second.
Limits MeasureCpuLimits(int threads);

}  // namespace doppio::internal
