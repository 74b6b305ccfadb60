#include "doppio/runtime/cpu/team.h"

#include <omp.h>

#include <atomic>

namespace doppio::internal {
namespace {

using Work = std::function<void(int)>;

// OpenMP orders the start and the end of a team, but TSan cannot see that. So they go through
// this count as well, and only the few lines that hand over a pointer are left unchecked.
[[gnu::noinline]] void Pass() {
  static std::atomic<unsigned> passages;
  passages.fetch_add(1, std::memory_order_acq_rel);
}

[[gnu::noinline]] void Serve(const Work* work, int thread) {
  Pass();
  (*work)(thread);
  Pass();
}

[[gnu::noinline]] __attribute__((no_sanitize("thread"))) void Launch(const Work* work) {
#pragma omp parallel firstprivate(work)
  Serve(work, omp_get_thread_num());
}

}  // namespace

void RunOnEachThread(const Work& work) {
  Pass();
  Launch(&work);
  Pass();
}

}  // namespace doppio::internal
