#include "doppio/runtime/plan/thread_group.h"
#include "doppio/base/error.h"
#include "doppio/base/safepoint.h"

namespace doppio::internal {

ThreadGroup::~ThreadGroup() {
  Stop(nullptr);
  const SafeRegion waiting;
  threads_.clear();
}

void ThreadGroup::Stop(std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  if (!error_) error_ = std::move(error);
  stopped_ = true;
  changed_.notify_all();
}

void ThreadGroup::Start(std::function<void()> work) try {
  threads_.emplace_back([this, work = std::move(work)] {
    try {
      const LibraryCall call;
      work();
    } catch (...) {
      Stop(std::current_exception());
    }
    const std::scoped_lock lock(mutex_);
    ++finished_;
    changed_.notify_all();
  });
} catch (const std::system_error& error) {
  Fail("cannot start a thread: {}", error.what());
}

bool ThreadGroup::Sleep(int64_t ms) {
  constexpr int64_t kYear = 365LL * 24 * 3600 * 1000;  // The clock's nanoseconds would overflow.
  const SafeRegion waiting;
  std::unique_lock lock(mutex_);
  return !changed_.wait_for(lock, std::chrono::milliseconds(std::min(ms, kYear)),
                            [&] { return joining_ || stopped_; });
}

void ThreadGroup::Join(const std::function<void()>& poll) {
  constexpr std::chrono::milliseconds kPoll(20);
  std::unique_lock lock(mutex_);
  joining_ = true;
  changed_.notify_all();
  const auto all_finish = [&] {
    const SafeRegion waiting;
    return changed_.wait_for(lock, kPoll, [&] { return finished_ == threads_.size(); });
  };
  while (!all_finish()) {
    lock.unlock();
    if (!stopped_) poll();
    lock.lock();
  }
  if (error_) std::rethrow_exception(error_);
}

}  // namespace doppio::internal
