// Internal: runs a PlanDef. docs/plans.md has the rules.
#pragma once

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/net/net.h"

namespace doppio::internal {

struct NetTime {
  int64_t runs = 0;
  double ms = 0;
};

// Returns what each net took, by name.
std::map<std::string, NetTime> RunPlan(const PlanDef& plan, Environment& environment);

// For a signal handler that has interrupted RunPlan on this thread: waits for the nets that the
// plan's other threads are running, and lets no more start while the result lives.
std::shared_ptr<void> PausePlan();

}  // namespace doppio::internal
