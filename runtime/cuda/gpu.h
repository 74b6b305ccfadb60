// One GPU, as the plugin has set it up.
#pragma once

#include <string>

#include "doppio/runtime/cuda/queue.h"

namespace doppio::internal {

// For destructors, which cannot throw: this thread's next Check does.
void FailLater(const char* call, const char* reason) noexcept;

// Makes a GPU the thread's current one, and restores the application's afterwards.
class CurrentGpu {
 public:
  explicit CurrentGpu(int index);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

 private:
  int index_;
  int previous_ = 0;
};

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
