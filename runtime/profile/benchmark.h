// Internal: timing a net.
#pragma once

#include "doppio/runtime/net/net.h"
#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

Profile Benchmark(Net& net, const BenchmarkOptions& options);

}  // namespace doppio::internal
