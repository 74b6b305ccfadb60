// Internal: the kernels' threads, for work that is no loop.
#pragma once

#include <functional>

namespace doppio::internal {

// Calls `work(thread)`, which must not throw, on each of OpenMP's threads. The caller is 0, and may
// be the only one.
void RunOnEachThread(const std::function<void(int thread)>& work);

}  // namespace doppio::internal
