#include "doppio/runtime/cpu/cores.h"

#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <fstream>

#include "doppio/base/lists.h"
#include "doppio/base/text.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::internal {
namespace {

// 0 until it has been read. A forked child often gets CPUs of its own, so it reads them again.
std::atomic<int> usable_cores = 0;
[[maybe_unused]] const int kCoresForkHandler =
    pthread_atfork(nullptr, nullptr, [] { usable_cores = 0; });

const bool kThreadsAreGiven = std::getenv("OMP_NUM_THREADS") != nullptr;

// Where there is none, version 2 of cgroups writes "max" and version 1 writes -1.
std::optional<double> QuotaOfGroup(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

int CountUsableCores() {
  const cpu_set_t cpus = UsableCpus();
  const double cores = std::min<double>(CPU_COUNT(&cpus), CgroupQuota().value_or(kMaxThreads));
  return std::max(static_cast<int>(std::lround(cores)), 1);
}

}  // namespace

cpu_set_t UsableCpus() {
  cpu_set_t cpus = {};
  cpu_set_t of_main_thread = {};
  sched_getaffinity(0, sizeof(cpus), &cpus);
  sched_getaffinity(getpid(), sizeof(of_main_thread), &of_main_thread);
  CPU_OR(&cpus, &cpus, &of_main_thread);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    for (const int id : ids) CPU_SET(id, &cpus);
  }
  return cpus;
}

std::vector<std::filesystem::path> CpuCgroups(const std::filesystem::path& root) {
  std::vector<std::filesystem::path> groups;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "id:controllers:path". Version 2 names no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && !Contains(SplitList(controllers, ','), "cpu")) continue;
    // A container may have its own group mounted at the top, whatever the path says.
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    for (const std::filesystem::path& name : std::filesystem::path(path))
      groups.push_back(group /= name.relative_path());
  }
  return groups;
}

std::optional<double> CgroupQuota(const std::filesystem::path& root) {
  std::optional<double> least;
  for (const std::filesystem::path& group : CpuCgroups(root)) {
    const std::optional<double> quota = QuotaOfGroup(group);
    if (quota && (!least || quota < least)) least = quota;
  }
  return least;
}

int UsableCores() {
  if (usable_cores.load(std::memory_order_relaxed) == 0) usable_cores = CountUsableCores();
  return usable_cores.load(std::memory_order_relaxed);
}

int DefaultThreads() {
  return std::min({omp_get_max_threads(), omp_get_thread_limit(),
                   kThreadsAreGiven ? kMaxThreads : UsableCores()});
}

}  // namespace doppio::internal
