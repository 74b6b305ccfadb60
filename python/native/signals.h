// Runs Python's signal handlers during native calls, at the main thread's safepoints.
//
// In a critical region, such as a training step, handlers wait, so that they see a consistent
// workspace. Only Ctrl-C's own breaks into a region, or a kernel, that takes long.
#pragma once

#include <memory>

namespace doppio::python {

void WatchSignals();

// One run of the handlers, in the middle of a native call.
struct Interruption {
  // Set once they use the workspace, and kept until they return.
  std::shared_ptr<void> paused_plan;
};

// Null unless this thread is running the handlers, and they have begun no native call.
inline thread_local Interruption* current_interruption = nullptr;

class ScopedInterruption {
 public:
  explicit ScopedInterruption(Interruption* now) { current_interruption = now; }
  ScopedInterruption(const ScopedInterruption&) = delete;
  ~ScopedInterruption() { current_interruption = outer_; }

  Interruption* outer() const { return outer_; }

 private:
  Interruption* outer_ = current_interruption;
};

}  // namespace doppio::python
