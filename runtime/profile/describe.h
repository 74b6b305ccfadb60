// Internal: from a net that has run, and its times, to a Profile.
#pragma once

#include "doppio/runtime/net/net.h"
#include "doppio/runtime/profile/observer.h"

namespace doppio::internal {

// `steps` has the times of all the steps, run after run. It may be empty, but not `latencies`.
Profile Describe(Net& net, std::vector<double> latencies, std::span<const StepTime> steps);

// The same for one step. Here `times` may be empty.
OperatorProfile DescribeStep(Net& net, size_t index, std::span<const StepTime> times);

// Computes every Timing from the samples, and the warning if they are noisy.
void SummarizeSamples(Profile& profile);

// Whether the observer is to see the net's next run. It counts as that run's question.
bool WantsNextRun(const Net& net, Observer& observer);
// Runs the net once, and shows the observer its times.
void RunForObserver(Net& net, Observer& observer);

// Runs the net once, timed if the observer wants that.
void RunObserved(Net& net, Observer& observer);

}  // namespace doppio::internal
