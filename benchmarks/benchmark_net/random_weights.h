// Random weights for a predict net that comes without them.
#pragma once

#include "doppio/benchmarks/benchmark_net/flags.h"
#include "doppio/workspace/workspace.h"

namespace doppio::benchmark_net {

// Whether weights that nothing gives are made up. Where there is an init net or a file of weights,
// a missing one is more likely a mistake, so that takes --allow_incomplete.
bool AllowsRandomWeights(const Settings& settings, const NetDef& init);

// Feeds every weight of `net` that `workspace` lacks, and returns nothing if there is none.
// Throws, naming them, if there are blobs whose shapes do not follow from the net.
std::optional<Profile::RandomWeights> FeedRandomWeights(const Settings& settings, const NetDef& net,
                                                        Workspace& workspace);

}  // namespace doppio::benchmark_net
