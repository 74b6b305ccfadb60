// Internal: a bounded queue between threads. Each of its *records* is a few blobs.
#pragma once

#include <deque>
#include <mutex>

#include "doppio/base/waiting.h"
#include "doppio/workspace/blob_values.h"

namespace doppio::internal {

// Thread-safe. Its lock is never held at a safepoint, so a forked child finds it free.
class BlobsQueue {
 public:
  using Record = std::unique_ptr<std::deque<LooseBlob>>;

  // A wait throws Cancelled when the environment says so, and Error after `seconds`, if positive.
  struct WaitLimits {
    const Environment& environment;
    float seconds;
  };

  BlobsQueue(size_t capacity, size_t blob_count) : capacity_(capacity), blob_count_(blob_count) {}

  size_t blob_count() const { return blob_count_; }

  // A record to fill, which has the memory of one that was recycled if there is any.
  Record NewRecord();
  void Recycle(Record record);

  // Waits for room. False if the queue is closed and full.
  bool Push(Record record, const WaitLimits& limits);
  // Waits for a record. Null if the queue is closed and empty.
  Record Pop(const WaitLimits& limits);
  // Puts popped records back at the front, even past the capacity.
  void PutBack(std::vector<Record> records);
  void Close();

 private:
  // Calls `attempt` under the lock until it succeeds. False if it fails on a closed queue.
  template <class Attempt>
  bool Await(const Attempt& attempt, const WaitLimits& limits, std::string_view state);

  const size_t capacity_;
  const size_t blob_count_;
  ChangeCount changes_;
  std::mutex mutex_;
  std::deque<Record> records_;
  std::vector<Record> spares_;
  bool closed_ = false;
};

}  // namespace doppio::internal
