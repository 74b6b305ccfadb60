// The CPU's threads. They are OpenMP's, which oneDNN uses too, so there is only one pool.
#pragma once

#include <algorithm>
#include <cstdint>

namespace doppio {

// One thread's part of a ParallelFor.
struct Share {
  int64_t begin;
  int64_t end;
  // Below CpuDevice::threads, and different for every share: an index into per-thread scratch.
  int worker;
};

namespace internal {

// Below this many elements a thread, waking another costs more than it saves.
constexpr int64_t kElementsPerThread = 16 << 10;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

void RunShares(int64_t count, int64_t max_shares, void (*call)(const void* body, Share),
               const void* body);

// Sets the calling thread's OpenMP count, and restores the host's afterwards.
class ScopedThreads {
 public:
  // 0 keeps the host's count.
  explicit ScopedThreads(int threads);
  ScopedThreads(const ScopedThreads&) = delete;
  ScopedThreads& operator=(const ScopedThreads&) = delete;
  ~ScopedThreads();

  int count() const { return count_; }

 private:
  int previous_;
  int count_;
};

}  // namespace internal

// Calls `body(Share)` on consecutive ranges that cover [0, count). An item touches about
// `item_elements` elements; a small total stays on the calling thread. `body` must not throw.
template <class Body>
void ParallelFor(int64_t count, int64_t item_elements, const Body& body) {
  const int64_t max_shares = std::min(count, count * item_elements / internal::kElementsPerThread);
  if (max_shares < 2) return body(Share{0, count, 0});
  const auto call = [](const void* erased, Share share) {
    (*static_cast<const Body*>(erased))(share);
  };
  internal::RunShares(count, max_shares, call, &body);
}

}  // namespace doppio
