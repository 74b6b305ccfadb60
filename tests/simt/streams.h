// The emulated streams. Work runs as late as it may: only when its own stream is waited for.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <mutex>

struct CUstream_st {
  int device;
  std::deque<std::function<void()>> queued;
};

namespace doppio::simt {

constexpr int kDevices = 2;

// The global lock, which every emulated call holds.
std::unique_lock<std::recursive_mutex> Lock();

// The calling thread's current device.
int& CurrentDevice();

// Streams are never destroyed.
CUstream_st& NewStream(int device);

// Returns the stream for a handle, default ones included. Threads share one cudaStreamPerThread.
CUstream_st& Resolve(cudaStream_t stream);

void Enqueue(cudaStream_t stream, std::function<void()> work);
void Drain(cudaStream_t stream);
void DrainDevice(int device);

}  // namespace doppio::simt
