#include "doppio/runtime/plan/crew.h"
#include "doppio/base/error.h"

namespace doppio::internal {

Crew::~Crew() { Stop(nullptr); }

void Crew::Stop(std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  if (!error_) error_ = std::move(error);
  stopped_ = true;
  changed_.notify_all();
}

void Crew::Start(std::function<void()> work) try {
  threads_.emplace_back([this, work = std::move(work)] {
    try {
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

bool Crew::Sleep(int64_t ms) {
  constexpr int64_t kYear = 365LL * 24 * 3600 * 1000;  // The clock's nanoseconds would overflow.
  std::unique_lock lock(mutex_);
  return !changed_.wait_for(lock, std::chrono::milliseconds(std::min(ms, kYear)),
                            [&] { return joining_ || stopped_; });
}

void Crew::Join(const std::function<bool()>& cancelled) {
  constexpr std::chrono::milliseconds kPoll(20);
  std::unique_lock lock(mutex_);
  joining_ = true;
  changed_.notify_all();
  while (!changed_.wait_for(lock, kPoll, [&] { return finished_ == threads_.size(); })) {
    lock.unlock();
    if (!stopped_ && cancelled && cancelled())
      Stop(std::make_exception_ptr(Cancelled("the run was cancelled")));
    lock.lock();
  }
  if (error_) std::rethrow_exception(error_);
}

}  // namespace doppio::internal
