#include "doppio/python/native/signals.h"

#include <pthread.h>

#include <csignal>
#include <ctime>

#include "doppio/base/error.h"
#include "doppio/python/native/gil.h"

namespace doppio::python {
namespace {

constexpr int64_t kCheckIntervalMs = 50;
// How long even Ctrl-C waits for a critical region to end.
constexpr int64_t kCriticalPatienceMs = 500;

pthread_t main_thread;
std::atomic<bool> interpreter_has_ended = false;
nb::handle signal_module;  // Its functions are in C, so calling them runs no handler.

// It is read before every operator, and the coarse clock takes only nanoseconds.
int64_t CoarseMilliseconds() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

// Both say whether they have left an exception set.
bool RunHandlers() {
  Interruption interruption;
  const ScopedInterruption scope(&interruption);
  return PyErr_CheckSignals() != 0;
}

bool RunDefaultSigintHandler() {
  if (!signal_module.attr("getsignal")(SIGINT).is(signal_module.attr("default_int_handler")) ||
      PyOS_InterruptOccurred() == 0)
    return false;
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  return true;
}

void CheckSignals(bool inside_kernel) {
  if (pthread_self() != main_thread) {
    if (interpreter_has_ended.load(std::memory_order_relaxed)) SleepUntilExit();
    return;
  }
  static int64_t checked_ms = 0;
  static int64_t handled_ms = 0;
  const int64_t now_ms = CoarseMilliseconds();
  if (now_ms - handled_ms < kCheckIntervalMs) return;
  const bool critical = inside_kernel || internal::InCriticalRegion();
  if (critical &&
      (now_ms - handled_ms < kCriticalPatienceMs || now_ms - checked_ms < kCheckIntervalMs))
    return;
  (critical ? checked_ms : handled_ms) = now_ms;

  const internal::SafeRegion waiting;  // A thread that forks holds the GIL.
  const nb::gil_scoped_acquire acquired;
  if (critical ? RunDefaultSigintHandler() : RunHandlers())
    throw Cancelled("a signal has stopped the call");
}

}  // namespace

void WatchSignals() {
  signal_module = nb::module_::import_("_signal").release();
  main_thread =
      nb::cast<pthread_t>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = pthread_self(); });
  Py_AtExit([] { interpreter_has_ended = true; });
  internal::safepoint_hook = [] { CheckSignals(/*inside_kernel=*/false); };
  internal::interrupt_hook = [] { CheckSignals(/*inside_kernel=*/true); };
}

}  // namespace doppio::python
