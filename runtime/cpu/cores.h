// Internal: how much of the machine this process may use.
#pragma once

#include <sched.h>

#include <filesystem>
#include <optional>

namespace doppio::internal {

// Those of the calling thread, of the main thread and of OpenMP's places. Either thread may have
// been pinned to one of them.
cpu_set_t UsableCpus();

// The least CPU quota of the process's cgroup and those above it, in cores. /proc and /sys are
// looked for under `root`.
std::optional<double> CgroupQuota(const std::filesystem::path& root = "/");

// The CPUs, or the quota if that is less. It is read once in each process.
int UsableCores();

// OMP_NUM_THREADS; or else the usable cores, or fewer if the host has told OpenMP so.
int DefaultThreads();

}  // namespace doppio::internal
