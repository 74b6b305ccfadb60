// How native work shares the process with Python's threads and signals.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "doppio/base/error.h"
#include "doppio/python/native/bindings.h"

namespace doppio::python {

// The thread count of every run that Python starts. 0 follows OMP_NUM_THREADS.
inline std::atomic<int> run_threads = 0;

// A cancel callback that runs Python's signal handlers now and then. When one raises, as Ctrl-C's
// does, it says true and leaves that exception set.
bool Interrupted();

// Lets Python's threads take turns with a native object.
class Turns {
 public:
  // Runs `action` alone and without the GIL. Waiting with the GIL would block the thread whose
  // turn it is, which needs it to look for signals.
  template <class Action>
  auto Take(const Action& action) {
    Require(owner_ != std::this_thread::get_id(),
            "a signal handler cannot use what its thread is running");
    const nb::gil_scoped_release released;
    const std::scoped_lock lock(mutex_);
    const Ownership ownership(owner_);
    return action();
  }

 private:
  struct Ownership {
    explicit Ownership(std::atomic<std::thread::id>& owner) : owner(owner) {
      owner.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    Ownership(const Ownership&) = delete;
    ~Ownership() { owner.store({}, std::memory_order_relaxed); }
    std::atomic<std::thread::id>& owner;
  };

  std::mutex mutex_;
  std::atomic<std::thread::id> owner_;
};

}  // namespace doppio::python
