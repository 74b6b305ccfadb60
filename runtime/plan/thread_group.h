// Internal: threads that end together, and hand the first error to the one that started them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace doppio::internal {

class ThreadGroup {
 public:
  ThreadGroup() = default;
  ThreadGroup(const ThreadGroup&) = delete;
  // Stops the threads, and waits for them.
  ~ThreadGroup();

  void Start(std::function<void()> work);

  // Whether the threads should give up, because one has failed or the group is going away.
  bool stopped() const { return stopped_; }

  // For a thread that works now and then. False once Join has been called, or the group is stopped.
  bool Sleep(int64_t ms);

  // Waits for all, and throws the first error. `poll` is called meanwhile, and may throw.
  void Join(const std::function<void()>& poll);

 private:
  void Stop(std::exception_ptr error);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> stopped_ = false;
  bool joining_ = false;
  size_t finished_ = 0;
  std::exception_ptr error_;
  std::vector<std::jthread> threads_;
};

}  // namespace doppio::internal
