// The net under load, and sweeps over its settings.
#include "doppio/benchmarks/benchmark_net/flags/flag.h"

FLAG(string, sweep_threads, "", "Also time the net with these numbers of threads: 1,2,4");
FLAG(string, sweep_batch, "", "Also time it with these sizes of each input's first axis: 1,8,64");

namespace doppio::benchmark_net {

void ReadServingFlags(Settings& settings) {
  RefuseWithPlan(settings, {"sweep_threads", "sweep_batch"});
  RefuseWithDataParallel(settings, {"sweep_threads", "sweep_batch"});
  settings.sweep_threads = Sizes("sweep_threads", FLAGS_sweep_threads);
  settings.sweep_batch = Sizes("sweep_batch", FLAGS_sweep_batch);
}

}  // namespace doppio::benchmark_net
