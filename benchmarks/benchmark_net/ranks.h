// --data_parallel: where the time of each rank goes.
#pragma once

#include "doppio/runtime/profile/benchmark.h"

namespace doppio::benchmark_net {

// Gives the gradients a bucket that never fills, so that they are sent after the backward pass.
void SendGradientsLast(NetDef& net);

// Every rank calls it, and gets its own profile with the times of all.
Profile BenchmarkRanks(internal::BenchmarkTarget target);

}  // namespace doppio::benchmark_net
