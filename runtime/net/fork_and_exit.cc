#include "doppio/runtime/net/fork_and_exit.h"

#include <pthread.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>

#include "doppio/base/safepoint.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::internal {
namespace {

void StopForFork() {
  StopTheWorld(std::chrono::seconds(5));
  // Any thread that makes a tensor may be initialising the cap. This waits for it.
  RequireWithinMemoryCap(0);
}

// oneDNN frees its kernels at exit, so no other thread may be in one. The stop ends by itself,
// because a static destructor of the application may be waiting to join such a thread.
void StopForExit() {
  StopTheWorld(std::chrono::seconds(30));
  ResumeTheWorldAfter(std::chrono::seconds(3));
}

// exit destroys its own thread's objects before any static one.
struct MainThreadExit {
  ~MainThreadExit() {
    if (gettid() == getpid()) StopForExit();
  }
};

[[maybe_unused]] const int kForkAndExitHandlers = [] {
  thread_local MainThreadExit main_thread_exit;
  return pthread_atfork(StopForFork, ResumeTheWorld, ForgetOtherThreads);
}();

std::atomic<bool> has_new_kernels = false;

}  // namespace

void NoteNewKernel() { has_new_kernels = true; }

void RenewExitHandler() {
  if (!has_new_kernels || !has_new_kernels.exchange(false)) return;
  // A handler cannot be removed, so new ones are added ever more rarely.
  static std::atomic<uint64_t> renewals = 0;
  const uint64_t renewal = ++renewals;
  if (renewal < 1024 || std::has_single_bit(renewal)) std::atexit(StopForExit);
}

}  // namespace doppio::internal
