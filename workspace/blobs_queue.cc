#include "doppio/workspace/blobs_queue.h"

#include "doppio/base/stopwatch.h"

namespace doppio::internal {

BlobsQueue::Record BlobsQueue::NewRecord() {
  const std::scoped_lock lock(mutex_);
  if (spares_.empty()) return std::make_unique<std::deque<LooseBlob>>(blob_count_);
  Record record = std::move(spares_.back());
  spares_.pop_back();
  return record;
}

void BlobsQueue::Recycle(Record record) {
  const std::scoped_lock lock(mutex_);
  spares_.push_back(std::move(record));
}

template <class Attempt>
bool BlobsQueue::Await(const Attempt& attempt, const WaitLimits& limits, std::string_view state) {
  const Stopwatch waited;
  const auto timed_out = [&] {
    return limits.seconds > 0 && waited.Elapsed() > 1000.0 * limits.seconds;
  };
  while (true) {
    const uint32_t seen = changes_.value();
    {
      const std::scoped_lock lock(mutex_);
      if (attempt()) break;
      if (closed_) return false;
    }
    Require(!timed_out(), "the queue is still {} after {} s", state, limits.seconds);
    WaitUnlocked([&] {
      while (changes_.value() == seen && !timed_out()) {
        changes_.AwaitBriefly(seen);
        limits.environment.ThrowIfCancelled();
      }
    });
  }
  changes_.Advance();
  return true;
}

bool BlobsQueue::Push(Record record, const WaitLimits& limits) {
  const auto push = [&] {
    if (records_.size() >= capacity_) return false;
    records_.push_back(std::move(record));
    return true;
  };
  return Await(push, limits, "full");
}

BlobsQueue::Record BlobsQueue::Pop(const WaitLimits& limits) {
  Record record;
  const auto pop = [&] {
    if (records_.empty()) return false;
    record = std::move(records_.front());
    records_.pop_front();
    return true;
  };
  Await(pop, limits, "empty");
  return record;
}

void BlobsQueue::PutBack(std::vector<Record> records) {
  const std::scoped_lock lock(mutex_);
  std::move(records.rbegin(), records.rend(), std::front_inserter(records_));
  changes_.Advance();
}

void BlobsQueue::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changes_.Advance();
}

}  // namespace doppio::internal
