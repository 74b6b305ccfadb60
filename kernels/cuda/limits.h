// Measures a GPU's peak FLOP rate and memory bandwidth, for the profiler's roofline.
#pragma once

#include "doppio/runtime/cuda/queue.h"

namespace doppio {
struct Limits;
namespace internal {
class Gpus;
}
}  // namespace doppio

namespace doppio::ops::cuda {

Limits MeasureLimits(internal::Gpus& gpus, int device);

// Queues `steps` rounds of multiply-adds on every multiprocessor, and returns their FLOPs.
double MultiplyAdd(const internal::Queue& queue, int steps, float* result);

}  // namespace doppio::ops::cuda
