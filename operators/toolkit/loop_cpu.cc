#include <mutex>

#include "doppio/operators/toolkit/toolkit_for.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

template <class B>
void RunShare(const B body, const Arrays io, Share share) {
#pragma omp simd
  for (int64_t i = share.begin; i < share.end; ++i) body(io, i);
}

template <class B>
void Run(const B& body, const Loop& loop, const Arrays& io) {
  if constexpr (kChecks<B>) {
    std::mutex mutex;
    int64_t first = loop.count;
    int64_t value = 0;
    ParallelForDynamic(loop.count, loop.elements, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        const Verdict verdict = body(io, i);
        if (!verdict.bad) continue;
        const std::scoped_lock lock(mutex);
        if (i < first) std::tie(first, value) = std::pair(i, verdict.value);
        return;
      }
    });
    if (first < loop.count) loop.explain(first, value);
  } else {
    ParallelForDynamic(loop.count, loop.elements, [&](Share share) { RunShare(body, io, share); });
  }
}

}  // namespace

Kernel PrepareLoop(const Body& body, const Loop& loop, const CpuDevice&) {
  return {"loop", [body, loop](const Buffers& io) {
            std::visit([&](const auto& typed) { Run(typed, loop, Arrays::Of(io)); }, body);
          }};
}

}  // namespace doppio::ops
