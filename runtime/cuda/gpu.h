// One GPU, as the plugin has set it up.
#pragma once

#include <functional>
#include <string>

#include "doppio/runtime/cuda/queue.h"

struct CUctx_st;

namespace doppio::internal {

// For destructors, which cannot throw: this thread's next Check does.
void FailLater(const char* call, const char* reason) noexcept;

// Makes a GPU the thread's current one. Afterwards the thread has the application's context again,
// or none. Nearly every call of CUDA's needs one of these, or it makes a context on GPU 0.
class CurrentGpu {
 public:
  explicit CurrentGpu(int index);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  CUctx_st* previous_ = nullptr;
};

// For destructors: calls `release` with that GPU current, unless CUDA has gone first at exit.
void ReleaseOn(int index, const char* call, const std::function<cudaError_t()>& release) noexcept;

// Made on first use, and never destroyed: at exit, CUDA may have gone first.
struct Gpu {
  static const Gpu& At(int index);

  int index;
  std::string name;
  int multiprocessors;
  int major_version;
  // It keeps what is freed, and hands it out again in the order of the streams.
  cudaMemPool_t pool;
  // For the copies and allocations outside any run.
  cudaStream_t idle;
};

}  // namespace doppio::internal
