// Internal: the process's helper threads. docs/threads.md has the rules and their reasons.
#pragma once

#include <chrono>

namespace doppio::internal {

constexpr int kMaxTasks = (1 << 14) - 1;

using TaskFunction = void (*)(const void* context, int task, int worker);

// Calls `function` once for each of `tasks`, on the calling thread, which is worker 0, and on those
// helpers that are free and arrive in time, which are the workers from 1 to below `threads`.
void RunTasks(int tasks, int threads, TaskFunction function, const void* context) noexcept;

template <class Run>
void RunTasks(int tasks, int threads, const Run& run) {
  const auto function = [](const void* erased, int task, int worker) {
    (*static_cast<const Run*>(erased))(task, worker);
  };
  RunTasks(tasks, threads, function, &run);
}

// Until the end of the scope, the calling thread runs all of its tasks itself. They stay the same
// tasks, which they would not with a thread count of 1.
class ScopedNoHelpers {
 public:
  ScopedNoHelpers();
  ScopedNoHelpers(const ScopedNoHelpers&) = delete;
  ScopedNoHelpers& operator=(const ScopedNoHelpers&) = delete;
  ~ScopedNoHelpers();

 private:
  bool previous_;
};

// For tests: each helper sleeps this long between being offered tasks and taking one.
void DelayHelpers(std::chrono::microseconds delay);

}  // namespace doppio::internal
