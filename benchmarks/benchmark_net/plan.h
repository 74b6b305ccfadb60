// --plan
#pragma once

#include "doppio/benchmarks/benchmark_net/flags.h"

namespace doppio::benchmark_net {

void TimePlan(const Settings& settings);

}  // namespace doppio::benchmark_net
