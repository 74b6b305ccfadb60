// What a kernel's launcher needs to know of its stream. Light enough for nvcc.
#pragma once

// On many machines the compiler finds the toolkit by itself, which would hide such a mistake.
#ifndef DOPPIO_USES_CUDA_TOOLKIT
#error "Only the CUDA plugin may include this header, because the library builds without a toolkit."
#endif

#include <cuda_runtime_api.h>

#include <cstdint>

namespace doppio::internal {

// In the GPU's memory. It keeps the fault with the least key: the earliest kernel's, and there the
// one at the least position. All ones when there is none.
struct FaultRecord {
  static constexpr int kPositionBits = 40;
  static constexpr unsigned long long kNone = ~0ULL;

  unsigned long long key;
  unsigned long long lock;
  int64_t values[2];
};

struct FaultSink {
  FaultRecord* record;
  unsigned long long first_key;
};

struct Queue {
  cudaStream_t stream;
  int multiprocessors;
  FaultSink faults;
};

// Throws Error unless `status` is a success. `call` names what gave it.
void Check(cudaError_t status, const char* call);

}  // namespace doppio::internal
