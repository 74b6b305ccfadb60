#include "doppio/runtime/cpu/threads.h"

#include <utility>

#include "doppio/base/safepoint.h"
#include "doppio/runtime/cpu/cores.h"
#include "doppio/runtime/cpu/thread_pool.h"

namespace doppio::internal {
namespace {

// 0 outside any ScopedThreads.
thread_local int scoped_threads = 0;

thread_local bool in_share = false;

int CurrentThreads() { return scoped_threads > 0 ? scoped_threads : DefaultThreads(); }

int ShareCount(const ParallelLoop& loop, int threads) {
  constexpr int64_t kMaxSharesPerThread = 32;
  const int64_t most = MostShares(loop.count, loop.item_elements);
  if (loop.schedule == LoopSchedule::kStatic || most <= threads)
    return static_cast<int>(std::clamp<int64_t>(most, 1, threads));
  // Where single items are large, each is a share. Small ones go together, in equal numbers.
  const int64_t wanted = most == loop.count
                             ? loop.count
                             : std::max<int64_t>(most / (int64_t{4} * threads), 1) * threads;
  return static_cast<int>(std::min<int64_t>({wanted, kMaxSharesPerThread * threads, kMaxTasks}));
}

void RunRange(const ParallelLoop& loop, int64_t first, int threads) {
  const int shares = threads == 1 ? 1 : ShareCount(loop, threads);
  const auto run = [loop, first, size = loop.count / shares, larger = loop.count % shares](
                       int share, int worker) {
    const auto boundary = [&](int64_t i) { return first + size * i + std::min(i, larger); };
    const ScopedThreads no_nesting(1);
    const bool outer = std::exchange(in_share, true);
    loop.call(loop.body, {boundary(share), boundary(share + 1),
                          loop.schedule == LoopSchedule::kStatic ? share : worker});
    in_share = outer;
  };
  shares == 1 ? run(0, 0) : RunTasks(shares, threads, run);
}

// A long loop goes in rounds of some tenths of a second, between which it can be interrupted.
void RunOnPool(const ParallelLoop& loop) {
  constexpr int64_t kElementsPerRound = int64_t{1} << 31;  // For each thread.
  const int threads = CurrentThreads();
  if (loop.schedule == LoopSchedule::kStatic) return RunRange(loop, 0, threads);
  const int64_t per_round = threads * std::max<int64_t>(kElementsPerRound / loop.item_elements, 1);
  ParallelLoop round = loop;
  for (int64_t first = 0; first < loop.count; first += per_round) {
    ThrowIfInterrupted();
    round.count = std::min(per_round, loop.count - first);
    RunRange(round, first, threads);
  }
}

}  // namespace

LoopRunner run_loop = &RunOnPool;

void ThrowIfInterrupted() {
  const auto hook = interrupt_hook.load(std::memory_order_relaxed);
  if (hook != nullptr && !in_share) hook();
}

ScopedThreads::ScopedThreads(int threads)
    : previous_(scoped_threads), count_(threads > 0 ? threads : CurrentThreads()) {
  scoped_threads = count_;
}

ScopedThreads::~ScopedThreads() { scoped_threads = previous_; }

}  // namespace doppio::internal
