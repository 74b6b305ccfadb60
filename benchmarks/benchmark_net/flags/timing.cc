// How often the net runs, and what happens between the runs.
#include "doppio/benchmarks/benchmark_net/flags/flag.h"

FLAG(int64, iter, 0, "Timed runs. Without it, about a second's worth.");
FLAG(int64, warmup, 0, "Untimed runs, at least one. Without it, a tenth of a second's worth.");
FLAG(bool, run_individual, true, "Time each operator too.");
FLAG(bool, roofline, true, "Measure the machine's limits, and set each operator against them.");
FLAG(bool, wipe_cache, false, "Empty the CPU's caches before each timed run.");
FLAG(double, sleep_before_run, 0, "Seconds to pause before the first run.");
FLAG(double, sleep_between_iteration, 0, "Seconds to pause between timed runs.");
FLAG(double, sleep_between_net_and_operator, 0, "Seconds to pause before the operators are timed.");

namespace doppio::benchmark_net {

void ReadTimingFlags(Settings& settings) {
  RefuseWithPlan(settings, {"iter", "warmup", "wipe_cache"});
  settings.iterations = Count("iter", FLAGS_iter, 1);
  settings.warmup = Count("warmup", FLAGS_warmup, 0);
  settings.per_operator = FLAGS_run_individual;
  settings.roofline = FLAGS_roofline;
  settings.wipe_cache = FLAGS_wipe_cache;
  settings.pauses = {
      Seconds("sleep_before_run", FLAGS_sleep_before_run),
      Seconds("sleep_between_iteration", FLAGS_sleep_between_iteration),
      Seconds("sleep_between_net_and_operator", FLAGS_sleep_between_net_and_operator)};
}

}  // namespace doppio::benchmark_net
