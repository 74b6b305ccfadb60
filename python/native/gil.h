// The GIL, for threads that may outlive the interpreter.
#pragma once

#include <cxxabi.h>
#include <unistd.h>

#include "doppio/base/safepoint.h"
#include "doppio/python/native/bindings.h"

namespace doppio::python {

[[noreturn]] inline void SleepUntilExit() {
  const internal::SafeRegion asleep;
  while (true) pause();
}

// Returns `action()`, which takes the GIL or runs Python code. An interpreter that is shutting down
// ends a daemon thread there by unwinding its stack, which C++ frames do not survive. The thread
// sleeps instead, as it does from Python 3.14 on.
template <class Action>
auto EnterPython(const Action& action) try {
  return action();
} catch (const abi::__forced_unwind&) {
  SleepUntilExit();
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    EnterPython([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace doppio::python
