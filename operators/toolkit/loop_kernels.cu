#include "doppio/operators/cuda/map.cuh"
#include "doppio/operators/toolkit/toolkit_kernels.h"

namespace doppio::ops::cuda {
namespace {

template <class B>
struct Call {
  __device__ __forceinline__ void operator()(int64_t i) const {
    if constexpr (kChecks<B>) {
      if (const Verdict verdict = body(io, i); verdict.bad) Report(faults, i, verdict.value);
    } else {
      body(io, i);
    }
  }

  B body;
  Arrays io;
  FaultSink faults;
};

}  // namespace

void RunLoop(const Queue& queue, const Body& body, int64_t count, const Arrays& io) {
  std::visit(
      [&]<class B>(const B& typed) {
        ForEach(queue, count, Call<B>{typed, io, queue.faults});
      },
      body);
}

}  // namespace doppio::ops::cuda
