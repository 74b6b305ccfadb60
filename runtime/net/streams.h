// Internal: a net's stream on each GPU that it uses. At most one of them has work queued.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "doppio/runtime/kernel/cuda_backend.h"

namespace doppio::internal {

class ParsedOp;
class Step;

// What it takes to report a kernel's fault. It outlasts the kernel.
struct ValueCheck {
  const ParsedOp* op;
  decltype(GpuTraits::explain) explain;

  // Throws the OperatorError.
  [[noreturn]] void Throw(const Fault& fault) const;
};

// A run as a CUDA graph. It holds addresses, and none of the memory behind them.
struct CapturedSteps {
  std::shared_ptr<const CudaGraph> graph;
  std::vector<ValueCheck> checks;  // By Fault::watch.
};

class Streams {
 public:
  // The application's cudaStream_t for the runs from now on. A net that has one uses a single GPU.
  void Follow(void* callers) { callers_ = callers; }

  // The stream to queue on next. Waits for another GPU that is busy.
  Stream& For(Device device);

  // The same stream, for work that its user waits for. It is not to be used during a run.
  Stream& Of(Device device);

  // Records the steps that `queue` runs, which must all be on `gpu` or have nothing to do.
  CapturedSteps Capture(Device gpu, const std::function<void()>& queue);

  // Null until a run comes to a GPU.
  Stream* busy() const { return busy_; }

  // The kernel that `step` queues next may report a fault.
  void Watch(const Step& step);

  // Waits for what is queued. Throws the OperatorError of the first fault.
  void Wait();

  // The same, if a fault is possible.
  void WaitIfWatching() {
    if (!watched_.empty()) Wait();
  }

  // Ends a run, with a wait. The application's stream is only waited for if a fault is possible.
  void Finish();

 private:
  std::map<Device, std::shared_ptr<Stream>> streams_;
  void* callers_ = nullptr;
  Stream* busy_ = nullptr;
  std::vector<const Step*> watched_;
};

}  // namespace doppio::internal
