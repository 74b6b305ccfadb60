// Internal: telling a slower net from a slower machine, across processes.
//
// A shared machine changes a net's time in two ways. It takes cores away, which CPU time on one
// thread does not see. And its cores and caches change speed, which the probes measure.
#pragma once

#include <functional>

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// The CPU time that `work` takes on this thread with no help from the pool. If it sleeps, as for a
// file, the time on the clock instead.
double SingleThreadMs(const std::function<void()>& work);

// Whether the fewest rounds of Calibrate would take at most about ten seconds, and its probes
// would fit into the memory limit.
bool IsCheapToCalibrate(const Profile& profile);

// Calls `time_run`, which returns the SingleThreadMs of a run, in turns with the probes.
// `footprint` is the memory that the net uses, in bytes. The net's work is left for the caller to
// fill in.
Calibration Calibrate(size_t footprint, double duration_ms,
                      const std::function<double()>& time_run);

struct CalibratedChange {
  // Of the net on one thread, as if the machine had kept its speed.
  Change change;
  // How many times as slow the machine was for such a net.
  double drift = 1;
  // The share of the baseline's time that moving its bytes would take.
  double memory_share = 0;
};

// Both must have the same version. Throws if either is malformed.
CalibratedChange CompareCalibrations(const Calibration& after, const Calibration& before);

// The part of an interval that allows for dividing by `drift`, as a logarithm.
double DriftMargin(double drift);

}  // namespace doppio::internal
