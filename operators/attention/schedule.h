// How the CPU cuts attention into blocks of queries, and shares them between threads.
#pragma once

#include "doppio/operators/attention/params.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {

constexpr int64_t kMaxBlockQueries = 64;

// A block's scores are held all at once, so long rows make smaller blocks.
inline int64_t BlockQueries(const AttentionParams& p) {
  return p.keys <= 4096 ? kMaxBlockQueries : kMaxBlockQueries / 2;
}
inline int64_t BlocksInHead(const AttentionParams& p) {
  return internal::CeilDiv(p.queries, BlockQueries(p));
}
inline int64_t BlockCount(const AttentionParams& p) { return p.batch * p.heads * BlocksInHead(p); }

// A block's work, in the elements that a parallel loop counts.
inline int64_t BlockCost(const AttentionParams& p) {
  return std::min(p.queries + 3, BlockQueries(p)) * p.keys * (p.width + p.value_width + 64) / 16;
}

// How many threads may work, if each takes `bytes` of scratch memory, and all but the first take
// `more_bytes` too. Together they get 3 KiB for each of the `keys` of all heads, and at least 48
// MiB.
inline int64_t MostWorkers(int64_t keys, int threads, size_t bytes, size_t more_bytes = 0) {
  const size_t budget = std::max<size_t>(keys * 3072, 48 << 20);
  return static_cast<int64_t>(
      std::clamp<size_t>((budget + more_bytes) / (bytes + more_bytes), 1, threads));
}

// ParallelForDynamic, on at most `workers` threads.
template <class Body>
void ParallelForOn(int64_t workers, int64_t count, int64_t cost, const Body& body) {
  const internal::ScopedThreads available(0);
  const internal::ScopedThreads threads(std::min(static_cast<int>(workers), available.count()));
  ParallelForDynamic(count, cost, body);
}

}  // namespace doppio::ops
