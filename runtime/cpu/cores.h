// Internal: how much of the machine this process may use.
#pragma once

#include <sched.h>

#include <filesystem>
#include <optional>
#include <vector>

namespace doppio::internal {

// Those of the calling thread, of the main thread and of OpenMP's places. Either thread may have
// been pinned to one of them.
cpu_set_t UsableCpus();

// The folders of the process's cgroup and of those above it, for the CPU controller. /proc and /sys
// are looked for under `root`.
std::vector<std::filesystem::path> CpuCgroups(const std::filesystem::path& root = "/");

// The least quota among them, in cores.
std::optional<double> CgroupQuota(const std::filesystem::path& root = "/");

// The CPUs, or the quota if that is less. It is read once in each process.
int UsableCores();

// OMP_NUM_THREADS; or else the usable cores, or fewer if the host has told OpenMP so.
int DefaultThreads();

}  // namespace doppio::internal
