#include "doppio/runtime/cpu/team.h"

#include <omp.h>

#include <atomic>

namespace doppio::internal {
namespace {

// OpenMP orders the start and the end of a team, but TSan cannot see that. So they go through
// this count as well, and only the few lines that hand over a pointer are left unchecked.
struct Team {
  std::atomic<int> passages;
  const std::function<void(int)>& work;

  [[gnu::noinline]] void Pass() { passages.fetch_add(1, std::memory_order_acq_rel); }

  [[gnu::noinline]] void Serve(int thread) {
    Pass();
    work(thread);
    Pass();
  }
};

[[gnu::noinline]] __attribute__((no_sanitize("thread"))) void Launch(Team* team) {
#pragma omp parallel firstprivate(team)
  team->Serve(omp_get_thread_num());
}

}  // namespace

void RunOnEachThread(const std::function<void(int)>& work) {
  Team team = {0, work};
  team.Pass();
  Launch(&team);
  team.Pass();
}

}  // namespace doppio::internal
