#include "doppio/runtime/cpu/threads.h"

#include "doppio/runtime/cpu/cores.h"
#include "doppio/runtime/cpu/thread_pool.h"

namespace doppio::internal {
namespace {

// 0 outside any ScopedThreads.
thread_local int scoped_threads = 0;

int CurrentThreads() { return scoped_threads > 0 ? scoped_threads : DefaultThreads(); }

int ShareCount(const ParallelLoop& loop, int threads) {
  constexpr int64_t kMaxSharesPerThread = 32;
  if (loop.schedule == LoopSchedule::kStatic || loop.max_shares <= threads)
    return static_cast<int>(std::min<int64_t>(loop.max_shares, threads));
  // Where single items are large, each is a share. Small ones go together, in equal numbers.
  const int64_t wanted =
      loop.max_shares == loop.count
          ? loop.count
          : std::max<int64_t>(loop.max_shares / (int64_t{4} * threads), 1) * threads;
  return static_cast<int>(std::min<int64_t>({wanted, kMaxSharesPerThread * threads, kMaxTasks}));
}

void RunOnPool(const ParallelLoop& loop) {
  const int threads = CurrentThreads();
  if (threads == 1) return loop.call(loop.body, {0, loop.count, 0});

  const int shares = ShareCount(loop, threads);
  const auto run = [loop, size = loop.count / shares, larger = loop.count % shares](int share,
                                                                                    int worker) {
    const auto boundary = [&](int64_t i) { return size * i + std::min(i, larger); };
    const ScopedThreads no_nesting(1);
    loop.call(loop.body, {boundary(share), boundary(share + 1),
                          loop.schedule == LoopSchedule::kStatic ? share : worker});
  };
  RunTasks(shares, threads, run);
}

}  // namespace

LoopRunner run_loop = &RunOnPool;

ScopedThreads::ScopedThreads(int threads)
    : previous_(scoped_threads), count_(threads > 0 ? threads : CurrentThreads()) {
  scoped_threads = count_;
}

ScopedThreads::~ScopedThreads() { scoped_threads = previous_; }

}  // namespace doppio::internal
