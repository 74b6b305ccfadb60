// The emulated streams. Work runs as late as it may: only when its stream is waited for, by the
// host or, through an event, by another stream's work.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "doppio/tests/simt/devices.h"

namespace doppio::simt {

// In a graph it runs at every launch.
using Work = std::function<void()>;

// A graph in the making.
struct Capture {
  std::thread::id thread;
  cudaStreamCaptureMode mode;
  bool invalidated = false;
  std::vector<Work> nodes;
};

}  // namespace doppio::simt

struct CUstream_st {
  int device;
  bool blocking = true;  // Made without cudaStreamNonBlocking.
  std::deque<doppio::simt::Work> queued;
  uint64_t finished = 0;  // How much work has left the queue.
  std::optional<doppio::simt::Capture> capture;
};

// All of these require the lock.
namespace doppio::simt {

// Returns the stream for a handle, default ones included.
CUstream_st& Resolve(cudaStream_t stream);
bool IsLegacy(cudaStream_t stream);

// Queues the work and counts it, or adds it to the stream's capture. `counter` may be null.
cudaError_t Enqueue(cudaStream_t stream, Work work,
                    int64_t Counters::*counter = &Counters::kernel_launches);

void Drain(cudaStream_t stream);

// Each of the checks below invalidates the captures that make it fail.

// For a call that a graph cannot hold.
cudaError_t CheckNotCaptured(cudaStream_t stream);

// For what CUDA calls a potentially unsafe call: one that waits, allocates or frees.
cudaError_t CheckUnsafeCall();

// Both.
cudaError_t CheckUnsafeCall(cudaStream_t stream);

}  // namespace doppio::simt
