// Internal: how other threads' calls make way for a fork, an exit or a signal.
//
// A thread is *active* while it is inside a LibraryCall. A *safepoint* is a place, such as between
// two operators, where an active thread has left nothing half done and holds no lock but a
// RobustMutex. To *stop the world* is to wait until every other thread is inactive, and to keep it
// so.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace doppio::internal {

// Makes this thread active. Whatever takes a lock, changes what threads share or calls oneDNN
// begins with one. They nest.
class LibraryCall {
 public:
  // A helper does a part of another thread's call. That thread may be waiting for it, so a helper
  // is only held up once the world stands still.
  enum class Role : uint8_t { kCaller, kHelper };

  explicit LibraryCall(Role role = Role::kCaller);
  LibraryCall(const LibraryCall&) = delete;
  ~LibraryCall();

 private:
  bool outermost_;
};

// A safepoint that lasts: the thread is inactive while it waits, or runs the application's code.
class SafeRegion {
 public:
  SafeRegion();
  SafeRegion(const SafeRegion&) = delete;
  ~SafeRegion();

 private:
  bool was_active_;
};

// Marks work that should be seen whole or not at all, such as a training step. A fork gives it a
// second to end, and Python's signal handlers wait for it.
class CriticalRegion {
 public:
  // With false, it suspends the regions around it.
  explicit CriticalRegion(bool critical = true);
  CriticalRegion(const CriticalRegion&) = delete;
  ~CriticalRegion();

 private:
  bool outer_;
};

bool InCriticalRegion();

enum class StopRequest : uint8_t { kNone, kAfterCriticalRegions, kNow };
inline std::atomic<StopRequest> stop_request = StopRequest::kNone;
void WaitWhileStopped();

// Called at every safepoint. Python looks for signals there, and throws Cancelled.
inline std::atomic<void (*)()> safepoint_hook = nullptr;

// Called between the loops of a kernel, where no signal handler may see the workspace. Python
// throws Cancelled there for Ctrl-C.
inline std::atomic<void (*)()> interrupt_hook = nullptr;

inline void Safepoint() {
  if (stop_request.load(std::memory_order_relaxed) != StopRequest::kNone) [[unlikely]]
    WaitWhileStopped();
  if (const auto hook = safepoint_hook.load(std::memory_order_relaxed)) hook();
}

// Gives up on a thread that reaches no safepoint within `timeout`, since an application's operator
// may be waiting for the caller. The caller can still use the library.
void StopTheWorld(std::chrono::seconds timeout);
void ResumeTheWorld();
void ResumeTheWorldAfter(std::chrono::seconds delay);

// In a forked child, in place of ResumeTheWorld.
void ForgetOtherThreads();

// Never 0 and never reused, unlike the system's.
uint64_t ThisThreadId();
// Whether that thread was left behind in a parent process.
bool WasLostInFork(uint64_t thread_id);

}  // namespace doppio::internal
