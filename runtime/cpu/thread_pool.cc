// A caller reserves some helpers and gives each worker, itself included, a queue of consecutive
// tasks. A worker runs its own from the front, so it meets the same data in every loop, and then
// steals from the back of the others. The caller waits only for helpers that have taken a task.
#include "doppio/runtime/cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cfenv>
#include <climits>
#include <csignal>
#include <memory>
#include <optional>
#include <span>
#include <system_error>
#include <thread>
#include <utility>

#include "doppio/base/spin.h"
#include "doppio/runtime/cpu/cores.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::internal {
namespace {

using Clock = std::chrono::steady_clock;

// Longer than the gaps between a net's operators. Waking a thread takes about 50.
constexpr std::chrono::microseconds kSpinTime(200);
// A helper offers its core to others this often, between two tasks. Left to itself, the scheduler
// would take it in the middle of one, and the caller would wait for a whole time slice.
constexpr std::chrono::microseconds kYieldInterval(400);

constexpr size_t kCacheLine = 64;

std::atomic<std::chrono::microseconds> helper_delay;
thread_local bool no_helpers = false;

// One worker's tasks, and whether that worker is at work. It is all in one word, so that taking a
// task and being waited for begin at the same instant.
class TaskQueue {
 public:
  void Offer(int begin, int end) {
    if ((state_.exchange(begin | end << kBits) & kHelperAsleep) != 0) Wake();
  }

  // The queue's own worker is at work from then on, until it calls StopWork.
  std::optional<int> PopFront() {
    for (uint32_t state = state_.load(); !IsEmpty(state);) {
      if (state_.compare_exchange_weak(state, (state + 1) | kAtWork)) return Begin(state);
    }
    return std::nullopt;
  }

  std::optional<int> PopBack() {
    for (uint32_t state = state_.load(); !IsEmpty(state);) {
      if (state_.compare_exchange_weak(state, state - (1 << kBits))) return End(state) - 1;
    }
    return std::nullopt;
  }

  bool empty() const { return IsEmpty(state_.load(std::memory_order_relaxed)); }

  void StopWork() {
    if ((state_.fetch_and(~(kAtWork | kCallerAsleep)) & kCallerAsleep) != 0) Wake();
  }

  void WaitForTasks() {
    WaitUntil([](uint32_t state) { return !IsEmpty(state); }, kHelperAsleep);
  }
  void WaitUntilWorkStops() {
    WaitUntil([](uint32_t state) { return (state & kAtWork) == 0; }, kCallerAsleep);
  }

 private:
  static constexpr int kBits = std::bit_width(unsigned{kMaxTasks});
  static constexpr uint32_t kAtWork = 1 << 2 * kBits;
  static constexpr uint32_t kHelperAsleep = kAtWork << 1;
  static constexpr uint32_t kCallerAsleep = kAtWork << 2;

  static int Begin(uint32_t state) { return static_cast<int>(state & kMaxTasks); }
  static int End(uint32_t state) { return Begin(state >> kBits); }
  static bool IsEmpty(uint32_t state) { return Begin(state) == End(state); }

  // std::atomic::wait would spin again by its own rules, so this calls the kernel itself.
  template <class Predicate>
  void WaitUntil(const Predicate& done, uint32_t asleep) {
    while (!SpinUntil(done)) {
      uint32_t state = state_.load();
      if (!done(state) && state_.compare_exchange_strong(state, state | asleep))
        syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state | asleep, nullptr);
    }
  }

  template <class Predicate>
  bool SpinUntil(const Predicate& done) const {
    SpinBackoff backoff;
    for (; !backoff.yields(); backoff()) {
      if (done(state_.load())) return true;
    }
    for (const Clock::time_point end = Clock::now() + kSpinTime; Clock::now() < end; backoff()) {
      if (done(state_.load())) return true;
    }
    return false;
  }

  void Wake() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX); }

  std::atomic<uint32_t> state_ = 0;
};

struct Job;

struct alignas(kCacheLine) Worker {
  TaskQueue queue;
  // Valid while it is at work.
  const Job* job = nullptr;
  int index = 0;
};

// It lives on the caller's stack.
struct Job {
  TaskFunction function;
  const void* context;
  std::span<Worker* const> workers;
  // The caller's rounding and treatment of denormals, or results would depend on who ran a task.
  femode_t float_mode;

  std::optional<int> NextTask(Worker& worker) const {
    std::optional<int> task = worker.queue.PopFront();
    for (size_t i = 1; !task && i < workers.size(); ++i)
      task = workers[(worker.index + i) % workers.size()]->queue.PopBack();
    return task;
  }
};

struct Helper : Worker {
  // On a cache line that the helper's own thread never touches.
  alignas(kCacheLine) std::atomic<bool> reserved = true;

  [[noreturn]] void Serve() {
    for (Clock::time_point next_yield;;) {
      queue.WaitForTasks();
      std::this_thread::sleep_for(helper_delay.load(std::memory_order_relaxed));
      Work(next_yield);
      if (Clock::now() < next_yield) continue;
      std::this_thread::yield();
      next_yield = Clock::now() + kYieldInterval;
    }
  }

  void Work(Clock::time_point next_yield) {
    std::optional<int> task = queue.PopFront();
    if (!task) return;
    fesetmode(&job->float_mode);
    for (; task; task = job->NextTask(*this)) {
      job->function(job->context, *task, index);
      // It can join the job again only through its own queue.
      if (!queue.empty() && Clock::now() >= next_yield) break;
    }
    queue.StopWork();
  }
};

// Null if the system has no thread to give. The host's signals never go to a helper.
Helper* StartHelper() {
  auto helper = std::make_unique<Helper>();
  sigset_t all;
  sigset_t callers;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  try {
    std::thread([helper = helper.get(), cpus = UsableCpus()] {
      pthread_setname_np(pthread_self(), "doppio");
      sched_setaffinity(0, sizeof(cpus), &cpus);
      helper->Serve();
    }).detach();
  } catch (const std::system_error&) {
    helper.reset();
  }
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  return helper.release();
}

// It has no lock and no destructor, so a process may fork or exit at any moment.
class ThreadPool {
 public:
  // Fills as much of `helpers` as it can while the callers and their helpers stay within `limit`.
  std::span<Worker*> Reserve(std::span<Worker*> helpers, int limit) {
    const int wanted = static_cast<int>(helpers.size());
    const int allowed = std::clamp(limit - running_.fetch_add(1 + wanted) - 1, 0, wanted);
    int found = 0;
    for (int i = 0; i < limit - 1 && found < allowed; ++i) {
      if (Helper* helper = TryReserve(slots_[i])) helpers[found++] = helper;
    }
    if (found < wanted) running_ -= wanted - found;
    return helpers.first(found);
  }

  void Release(std::span<Worker*> helpers) {
    for (Worker* helper : helpers)
      static_cast<Helper*>(helper)->reserved.store(false, std::memory_order_release);
    running_ -= 1 + static_cast<int>(helpers.size());
  }

  // In a forked child, which has none of the parent's threads.
  void Forget() {
    for (Slot& slot : slots_) {
      delete slot.helper.exchange(nullptr);
      slot.started = false;
    }
    running_ = 0;
  }

 private:
  struct Slot {
    std::atomic<bool> started = false;
    std::atomic<Helper*> helper = nullptr;
  };

  static Helper* TryReserve(Slot& slot) {
    if (Helper* helper = slot.helper.load())
      return helper->reserved.exchange(true) ? nullptr : helper;
    if (slot.started.exchange(true)) return nullptr;
    return slot.helper = StartHelper();
  }

  std::atomic<int> running_ = 0;
  std::array<Slot, kMaxThreads - 1> slots_;
};

constinit ThreadPool pool;
[[maybe_unused]] const int kPoolForkHandler =
    pthread_atfork(nullptr, nullptr, [] { pool.Forget(); });

}  // namespace

void RunTasks(int tasks, int threads, TaskFunction function, const void* context) noexcept {
  if (no_helpers) threads = 1;
  Worker caller;
  std::array<Worker*, kMaxThreads> workers;
  workers[0] = &caller;
  const std::span<Worker*> helpers =
      pool.Reserve(std::span(workers).subspan(1, std::min(tasks, threads) - 1),
                   std::max(threads, UsableCores()));
  const int count = 1 + static_cast<int>(helpers.size());
  Job job = {function, context, std::span(workers).first(count)};
  fegetmode(&job.float_mode);

  const auto boundary = [&](int i) { return (tasks * i + count - 1) / count; };
  caller.queue.Offer(1, boundary(1));
  for (int i = 1; i < count; ++i) {
    workers[i]->job = &job;
    workers[i]->index = i;
    workers[i]->queue.Offer(boundary(i), boundary(i + 1));
  }
  for (std::optional<int> task = 0; task; task = job.NextTask(caller)) function(context, *task, 0);
  for (Worker* helper : helpers) helper->queue.WaitUntilWorkStops();
  pool.Release(helpers);
}

ScopedNoHelpers::ScopedNoHelpers() : previous_(std::exchange(no_helpers, true)) {}

ScopedNoHelpers::~ScopedNoHelpers() { no_helpers = previous_; }

void DelayHelpers(std::chrono::microseconds delay) { helper_delay = delay; }

}  // namespace doppio::internal
