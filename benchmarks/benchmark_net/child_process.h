// Doing work in a process of its own, so that no other work's memory counts as its own.
#pragma once

#include <functional>
#include <string>

namespace doppio::benchmark_net {

// Forks, and returns the bytes that `work` returns in the child. Calls `while_waiting` a few times
// a second. What `work` throws is thrown here as an AdvisedError. The child does not outlive this
// process. CUDA does not survive a fork, so this process must not have used a GPU.
std::string RunInChildProcess(const std::function<std::string()>& work,
                              const std::function<void()>& while_waiting);

}  // namespace doppio::benchmark_net
