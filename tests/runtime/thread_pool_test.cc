#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <fstream>
#include <mutex>
#include <set>

#include "doppio/tests/support/array.h"
#include "doppio/tests/support/folder.h"
#include "doppio/tests/support/late_helpers.h"
#include "doppio/tests/support/nets.h"

namespace doppio::test {
namespace {

using internal::kElementsPerThread;
using internal::ScopedThreads;

// Calls `visit` on `threads` different threads, each of which waits for the others.
void OnEveryThread(int threads, const std::function<void()>& visit) {
  const ScopedThreads scope(threads);
  std::latch all_here(threads);
  ParallelFor(threads, kElementsPerThread, [&](Share) {
    all_here.arrive_and_wait();
    visit();
  });
}

// Returns where the ranges begin.
std::set<int64_t> CheckDynamicLoop(int threads, int64_t count, int64_t item_elements) {
  const ScopedThreads scope(threads);
  std::vector<int> visits(count);
  std::vector<std::vector<int64_t>> begins(threads);  // TSan sees if two threads share a worker.
  const std::thread::id caller = std::this_thread::get_id();
  ParallelForDynamic(count, item_elements, [&](Share share) {
    EXPECT_EQ(share.worker == 0, std::this_thread::get_id() == caller);
    begins.at(share.worker).push_back(share.begin);
    for (int64_t i = share.begin; i < share.end; ++i) ++visits[i];
  });
  EXPECT_EQ(visits, std::vector(count, 1));
  std::set<int64_t> all;
  for (const std::vector<int64_t>& own : begins) all.insert(own.begin(), own.end());
  return all;
}

TEST(ThreadPool, EveryItemRunsOnceWhileCallersCompete) {
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([caller] {
      Random random;
      for (int round = 0; round < 1000; ++round) {
        CheckDynamicLoop(static_cast<int>(random.Between(1, 6)) + caller, random.Between(0, 300),
                         int64_t{1} << random.Between(5, 18));
      }
    });
  }
}

TEST(ThreadPool, TheCutDoesNotDependOnTheHelpers) {
  const std::set<int64_t> prompt = CheckDynamicLoop(3, 1000, 5000);
  EXPECT_GT(prompt.size(), 3);
  {
    const DelayedHelpers delayed(std::chrono::milliseconds(5));
    EXPECT_EQ(CheckDynamicLoop(3, 1000, 5000), prompt);
  }
  const AbsentHelpers absent(3);
  EXPECT_EQ(CheckDynamicLoop(3, 1000, 5000), prompt);
}

TEST(ThreadPool, WithoutHelpersEachShareStillHasItsOwnWorker) {
  const AbsentHelpers absent(3);
  const ScopedThreads scope(3);
  std::vector<int> workers;
  ParallelFor(7, 1 << 20, [&, caller = std::this_thread::get_id()](Share share) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    workers.push_back(share.worker);
  });
  EXPECT_EQ(workers, (std::vector{0, 1, 2}));
}

TEST(ThreadPool, ALoopInsideAShareStaysOnItsThread) {
  OnEveryThread(3, [] {
    int shares = 0;
    ParallelForDynamic(100, 1 << 20, [&](Share) { ++shares; });
    EXPECT_EQ(shares, 1);
  });
}

TEST(ThreadPool, SleepingHelpersWakeUpAndSoDoesTheCaller) {
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    std::atomic<int> finished = 0;
    OnEveryThread(3, [&, caller = std::this_thread::get_id()] {
      if (std::this_thread::get_id() != caller)
        std::this_thread::sleep_for(std::chrono::milliseconds(3));
      ++finished;
    });
    EXPECT_EQ(finished, 3);
  }
}

TEST(ThreadPool, HelpersRoundAsTheCallerDoesAndTakeNoSignals) {
  for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(rounding);
    OnEveryThread(3, [&, caller = std::this_thread::get_id()] {
      EXPECT_EQ(std::fegetround(), rounding);
      sigset_t blocked;
      pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
      EXPECT_EQ(sigismember(&blocked, SIGINT) == 0, std::this_thread::get_id() == caller);
    });
  }
}

// The sanitizers do not let the child of a process with threads start its own.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST(ThreadPool, AChildThatIsForkedDuringALoopGetsItsOwnHelpers) {
  const AbsentHelpers in_a_loop(3);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    std::atomic<int> visits = 0;
    OnEveryThread(3, [&] { ++visits; });
    _exit(visits);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 3) << status;
}
#endif

std::optional<double> QuotaWith(const std::map<std::string, std::string>& files) {
  const Folder root;
  for (const auto& [name, content] : files) {
    const std::filesystem::path path = root / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << content << "\n";
  }
  return internal::CgroupQuota(root / "");
}

TEST(Cgroups, TheQuotaIsTheLeastOnTheWayToTheRoot) {
  EXPECT_EQ(QuotaWith({}), std::nullopt);
  EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}),
            std::nullopt);
  EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "0::/pod/app:1"},
                       {"sys/fs/cgroup/pod/cpu.max", "150000 100000"},
                       {"sys/fs/cgroup/pod/app:1/cpu.max", "400000 100000"},
                       {"sys/fs/cgroup/other/cpu.max", "1000 100000"}}),
            1.5);
  // Version 1, in a container that sees its own group at the top.
  for (const auto& [quota, cores] : {std::pair("50000", std::optional(0.5)), {"-1", {}}}) {
    EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f2e"},
                         {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", quota},
                         {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
              cores);
  }
}

}  // namespace
}  // namespace doppio::test
