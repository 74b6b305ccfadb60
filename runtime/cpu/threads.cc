#include "doppio/runtime/cpu/threads.h"

#include <omp.h>

namespace doppio::internal {

void RunShares(int64_t count, int64_t max_shares, void (*call)(const void* body, Share),
               const void* body) {
  if (omp_get_max_threads() == 1) return call(body, {0, count, 0});
    // The whole team enters even for a few shares: libgomp ends the threads that a team leaves out.
#pragma omp parallel
  {
    const int64_t shares = std::min<int64_t>(max_shares, omp_get_num_threads());
    const auto boundary = [&](int64_t i) {
      return count / shares * i + std::min(i, count % shares);
    };
    const int worker = omp_get_thread_num();
    if (worker < shares) call(body, {boundary(worker), boundary(worker + 1), worker});
  }
}

ScopedThreads::ScopedThreads(int threads)
    : previous_(omp_get_max_threads()), count_(threads > 0 ? threads : previous_) {
  if (count_ != previous_) omp_set_num_threads(count_);
}

ScopedThreads::~ScopedThreads() {
  if (count_ != previous_) omp_set_num_threads(previous_);
}

}  // namespace doppio::internal
