// How native work shares the process with Python's threads.
#pragma once

#include <atomic>
#include <mutex>

#include "doppio/base/error.h"
#include "doppio/base/robust_mutex.h"
#include "doppio/base/waiting.h"
#include "doppio/python/native/gil.h"
#include "doppio/python/native/signals.h"
#include "doppio/runtime/plan/plan.h"

namespace doppio::python {

// The thread count of every run that Python starts. 0 follows OMP_NUM_THREADS.
inline std::atomic<int> run_threads = 0;

// Lets one of Python's threads at a time use a native object.
class ExclusiveAccess {
 public:
  // Runs `action` alone and without the GIL. Waiting with the GIL would block the thread that
  // has the lock, which needs it to look for signals. A signal handler uses its thread's lock.
  template <class Action>
  auto Run(const Action& action) {
    const ReleasedGil released;
    const internal::LibraryCall call;
    const ScopedInterruption scope(nullptr);
    Interruption* const interruption = scope.outer();
    std::unique_lock lock(mutex_, std::defer_lock);
    if (interruption == nullptr || !held_by_this_thread()) {
      lock.lock();
    } else if (!interruption->paused_plan) {
      interruption->paused_plan = internal::PausePlan();
    }
    // A handler's waits keep the lock, since the call that it has interrupted is not done.
    const internal::OfferedLock offered(
        internal::OfferedLock::Outer::kKept,
        [&lock, own = lock.owns_lock()] {
          if (own) lock.unlock();
        },
        [&lock, own = lock.owns_lock()] {
          if (own) lock.lock();
        });
    return action();
  }

  bool held_by_this_thread() const { return mutex_.held_by_this_thread(); }

 private:
  internal::RobustMutex mutex_;
};

}  // namespace doppio::python
