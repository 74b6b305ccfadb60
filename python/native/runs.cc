#include "doppio/python/native/runs.h"

#include <ctime>

namespace doppio::python {

// It is asked before every operator, so it reads the coarse clock, which takes nanoseconds.
bool Interrupted() {
  constexpr int64_t kIntervalNs = 50'000'000;
  thread_local int64_t last_ns = 0;
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const int64_t now_ns = now.tv_sec * 1'000'000'000 + now.tv_nsec;
  if (now_ns - last_ns < kIntervalNs) return false;
  last_ns = now_ns;
  const nb::gil_scoped_acquire acquired;
  return PyErr_CheckSignals() != 0;
}

}  // namespace doppio::python
