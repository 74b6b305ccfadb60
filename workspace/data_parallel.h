// Training in several processes that mpirun has started, each on its own part of every batch.
// docs/parallel.md explains it. A process that was started otherwise is rank 0 of 1.
#pragma once

#include "doppio/proto/doppio.pb.h"

namespace doppio {

// The first call of either waits for all ranks to make one. Thread-safe.
int Rank();
int RankCount();

// Rewrites a net that has a backward pass and then updates its parameters:
// - `init_net` ends by giving every rank the values of rank 0. All that it makes and `train_net`
//   reads counts as a parameter, so feed the data. A weight that it does not name becomes rank 0's
//   at the first run of `train_net`.
// - Dense gradients are averaged, in buckets that travel during the rest of the backward pass, and
//   sparse ones are gathered.
// - Only rank 0 carries out a Save.
// Throws Error, and changes neither net, if it finds no such updates.
void MakeDataParallel(NetDef& init_net, NetDef& train_net);

}  // namespace doppio
