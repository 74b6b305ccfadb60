// Runs a loop body on the CPU's threads.
#pragma once

#include <mutex>

#include "doppio/base/error.h"
#include "doppio/kernels/formula/formula.h"
#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/kernel/kernel.h"

namespace doppio::ops {

// Throws the Error for the first failed IndexCheck.
using ReportBadIndex = std::function<void(int64_t position, int64_t value)>;

// "label 7 at position 3 is outside the 5 classes"
inline ReportBadIndex OutOfRange(std::string_view what, int64_t size, std::string_view things) {
  return [=](int64_t position, int64_t value) {
    Fail("{} {} at position {} is outside the {} {}", what, value, position, size, things);
  };
}

struct Loop {
  int64_t count;
  int64_t elements = 1;  // How many one call of the body touches.
  ReportBadIndex report;
};

// A loop body of any type. Scalar code needs no SIMD target, so it is compiled where it is used.
class LoopBody : public AnyFormula {
 public:
  template <class Body>
  LoopBody(const Body& body) : AnyFormula(body), run_on_cpu(&Run<Body>) {}

  void (*run_on_cpu)(const void* body, const Loop& loop, const Buffers& io);

 private:
  // The copies let the compiler keep the pointers in registers.
  template <class Body>
  static void RunShare(const Body body, const Arrays io, Share share) {
#pragma omp simd
    for (int64_t i = share.begin; i < share.end; ++i) body(io, i);
  }

  template <class Body>
  static void Run(const void* erased, const Loop& loop, const Buffers& buffers) {
    const Body& body = *static_cast<const Body*>(erased);
    const Arrays io = Arrays::Of(buffers);
    if constexpr (kChecksIndices<Body>) {
      std::mutex mutex;
      std::pair<int64_t, int64_t> first_bad = {loop.count, 0};
      ParallelForDynamic(loop.count, loop.elements, [&](Share share) {
        for (int64_t i = share.begin; i < share.end; ++i) {
          const IndexCheck check = body(io, i);
          if (!check.bad) continue;
          const std::scoped_lock lock(mutex);
          first_bad = std::min(first_bad, {i, check.value});
          return;
        }
      });
      if (first_bad.first < loop.count) loop.report(first_bad.first, first_bad.second);
    } else {
      ParallelForDynamic(loop.count, loop.elements,
                         [&](Share share) { RunShare(body, io, share); });
    }
  }
};

}  // namespace doppio::ops
