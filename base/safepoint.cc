#include "doppio/base/safepoint.h"

#include <thread>
#include <utility>

namespace doppio::internal {
namespace {

using namespace std::chrono_literals;
using SteadyTime = std::chrono::steady_clock::time_point;

struct ThreadState {
  bool active = false;
  bool critical = false;
  int stops = 0;  // Its calls of StopTheWorld that have not been undone.
  uint64_t id = 0;
};
thread_local ThreadState this_thread_state;

// One word has the count and the flag, so that no thread slips in as the world stops.
constexpr uint32_t kWorldStopped = 1U << 31;
std::atomic<uint32_t> active_threads = 0;
std::atomic<SteadyTime> resume_time = SteadyTime::max();

std::atomic<uint64_t> next_thread_id = 1;
uint64_t first_id_since_fork = 0;
uint64_t forking_thread_id = 0;

void ClearStop() {
  resume_time = SteadyTime::max();
  active_threads &= ~kWorldStopped;
  stop_request = StopRequest::kNone;
}

// Stops are rare, so threads poll. A condition variable would not survive the fork.
void Nap() {
  std::this_thread::sleep_for(200us);
  SteadyTime due = resume_time;
  if (std::chrono::steady_clock::now() >= due &&
      resume_time.compare_exchange_strong(due, SteadyTime::max()))
    ClearStop();
}

void Activate(ThreadState& self) {
  while ((active_threads++ & kWorldStopped) != 0 && self.stops == 0) {
    --active_threads;
    Nap();
  }
  self.active = true;
}

void Deactivate(ThreadState& self) {
  self.active = false;
  --active_threads;
}

}  // namespace

LibraryCall::LibraryCall(Role role) : outermost_(!this_thread_state.active) {
  if (!outermost_) return;
  Activate(this_thread_state);
  if (role == Role::kCaller && stop_request != StopRequest::kNone) WaitWhileStopped();
}

LibraryCall::~LibraryCall() {
  if (outermost_) Deactivate(this_thread_state);
}

SafeRegion::SafeRegion() : was_active_(this_thread_state.active) {
  if (was_active_) Deactivate(this_thread_state);
}

SafeRegion::~SafeRegion() {
  if (was_active_) Activate(this_thread_state);
}

CriticalRegion::CriticalRegion(bool critical)
    : outer_(std::exchange(this_thread_state.critical, critical)) {}

CriticalRegion::~CriticalRegion() { this_thread_state.critical = outer_; }

bool InCriticalRegion() { return this_thread_state.critical; }

void WaitWhileStopped() {
  const ThreadState& self = this_thread_state;
  if (self.stops > 0 || (self.critical && stop_request != StopRequest::kNow)) return;
  const SafeRegion waiting;
  while (stop_request != StopRequest::kNone) Nap();
}

void StopTheWorld(std::chrono::seconds timeout) {
  if (this_thread_state.stops++ > 0) return;
  const SafeRegion waiting;
  for (auto none = StopRequest::kNone;
       !stop_request.compare_exchange_strong(none, StopRequest::kAfterCriticalRegions);
       none = StopRequest::kNone)
    Nap();
  const SteadyTime start = std::chrono::steady_clock::now();
  for (uint32_t none = 0; !active_threads.compare_exchange_strong(none, kWorldStopped); none = 0) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > timeout) return void(active_threads |= kWorldStopped);
    if (waited > 1s) stop_request = StopRequest::kNow;
    Nap();
  }
}

void ResumeTheWorld() {
  if (--this_thread_state.stops == 0) ClearStop();
}

void ResumeTheWorldAfter(std::chrono::seconds delay) {
  resume_time = std::chrono::steady_clock::now() + delay;
}

void ForgetOtherThreads() {
  forking_thread_id = ThisThreadId();
  first_id_since_fork = next_thread_id;
  this_thread_state.stops = 0;
  active_threads = this_thread_state.active ? 1 : 0;
  ClearStop();
}

uint64_t ThisThreadId() {
  uint64_t& id = this_thread_state.id;
  if (id == 0) id = next_thread_id++;
  return id;
}

bool WasLostInFork(uint64_t thread_id) {
  return thread_id < first_id_since_fork && thread_id != forking_thread_id;
}

}  // namespace doppio::internal
