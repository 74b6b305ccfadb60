// Internal: a net's stream on each GPU that it uses. At most one of them has work queued.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "doppio/runtime/kernel/cuda_backend.h"

namespace doppio::internal {

class Step;

class Streams {
 public:
  // The application's cudaStream_t for the runs from now on. A net that has one uses a single GPU.
  void Follow(void* callers) { callers_ = callers; }

  // The stream to queue on next. Waits for another GPU that is busy.
  Stream& For(Device device);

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
