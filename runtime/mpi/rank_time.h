#pragma once

namespace doppio {

// Means over the runs of one rank. The first three add up to its latency.
struct RankTime {
  double computation_ms = 0;
  // Copying gradients, and waiting for them to arrive.
  double communication_ms = 0;
  // Waiting until the other ranks have come as far.
  double waiting_ms = 0;
  // Communication that overlapped the computation.
  double hidden_ms = 0;
  double bytes = 0;
};

}  // namespace doppio
