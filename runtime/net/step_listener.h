// Internal: a way to follow all the nets that a thread runs, whichever operators hold them.
#pragma once

#include <cstddef>
#include <utility>

namespace doppio::internal {

class Net;

// It does not hear of the steps of a net that runs on several workers.
class StepListener {
 public:
  virtual void BeforeStep(Net& net, size_t step) = 0;
  // Not called if the step throws.
  virtual void AfterStep(Net& net, size_t step) = 0;

 protected:
  ~StepListener() = default;
};

inline thread_local StepListener* step_listener = nullptr;

class ScopedStepListener {
 public:
  explicit ScopedStepListener(StepListener* listener)
      : previous_(std::exchange(step_listener, listener)) {}
  ScopedStepListener(const ScopedStepListener&) = delete;
  ScopedStepListener& operator=(const ScopedStepListener&) = delete;
  ~ScopedStepListener() { step_listener = previous_; }

 private:
  StepListener* previous_;
};

}  // namespace doppio::internal
